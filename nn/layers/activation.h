#pragma once

#include "nn/builder.h"

namespace halyard {

// Softmax acts on the last axis.
Value Activate(Builder& builder, proto::Activation::Type type, const Value& x);

}  // namespace halyard
