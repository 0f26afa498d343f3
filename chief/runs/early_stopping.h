// Keras's EarlyStopping, with its state where a checkpoint can hold it.
#pragma once

#include "proto/job.pb.h"
#include "proto/state.pb.h"

namespace halyard {

bool Improves(const proto::EarlyStopping& rule, const proto::StoppingState& state, double value);

// Takes the monitored value as of `step`, which lies in `epoch`, counted from 0.
void Look(const proto::EarlyStopping& rule, int64_t step, int64_t epoch, double value, proto::StoppingState& state);

}  // namespace halyard
