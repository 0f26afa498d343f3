#pragma once

#include <cstdint>

#include "optim/rules.h"

namespace halyard {

// One of a PyTorch optimizer's parameter groups, as it stands in one step. python/halyard/torch/_client.py mirrors it.
struct TorchGroup {
  enum Type : int32_t { kSgd, kAdam, kAdagrad, kRmsprop, kAdadelta };

  Type type;
  bool maximize;
  bool decoupled_weight_decay;
  bool nesterov;
  bool amsgrad;
  bool centered;
  double lr;
  double weight_decay;
  double momentum;
  double dampening;
  double lr_decay;
  double eps;
  // Of the gradient's mean, and of its square's: Adam's betas, RMSprop's alpha, Adadelta's rho.
  double mean_decay;
  double square_decay;
};

// `step` counts from 0.
UpdateRule RuleForStep(const TorchGroup& group, int64_t step);

}  // namespace halyard
