#pragma once

#include <span>

#include "nn/builder.h"

namespace halyard {

// The two have one shape. The sum has a mask only if both have, and then keeps the steps that either does.
Value Sum(Builder& builder, const Value& a, const Value& b);

// The inputs differ only along that axis of an example.
Value Concatenate(Builder& builder, std::span<const Value> inputs, int axis);

}  // namespace halyard
