#pragma once

#include "nn/builder.h"

namespace halyard {

// `name` tells this mask from others.
Value Dropout(Builder& builder, const std::string& name, double rate, const Value& x);

}  // namespace halyard
