#pragma once

#include "proto/model.pb.h"
#include "tensor/layout.h"

namespace halyard {

// The tensors in their own order, but the trained ones first. A warm start gives the flat ones their values.
Layout LayoutOf(const proto::ExternalModel& model);

}  // namespace halyard
