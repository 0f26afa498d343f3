// What a study says while it runs.
#pragma once

#include "tuner/tuner.h"

namespace halyard {

// "asha with a tpe search of 27 trials on val_loss, 2 at a time; rungs at 1, 3, 9 epochs"
std::string DescribePlan(const proto::Job& job, const Tuner& tuner);

// "trial 4 to epoch 3: val_loss 0.3512  (learning_rate 0.001)"
std::string DescribeResult(const proto::Job& job, const Tuner& tuner, const Assignment& assignment, const Json& result);

struct StudyPace {
  double seconds = 0;
  double budget_spent = 0;
  double budget_per_second = 0;
  // Of the trials that wait with a checkpoint.
  int64_t checkpoint_bytes = 0;
  int checkpoints = 0;
};

// The best so far, and the time and disk that the rest will take.
std::string Forecast(const proto::Job& job, const Tuner& tuner, const StudyPace& pace);

}  // namespace halyard
