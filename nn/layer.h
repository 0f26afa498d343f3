// A layer is one function that checks its input's shape and writes its ops and their derivatives. Each file in
// layers/ registers its own.
#pragma once

#include "base/status.h"
#include "nn/builder.h"

namespace halyard {

using LayerFunction = absl::StatusOr<Value> (*)(Builder& builder, const proto::Layer& layer, const Value& x);

// Define one at namespace scope.
struct LayerRegistration {
  LayerRegistration(proto::Layer::KindCase kind, LayerFunction function);
};

absl::StatusOr<Value> BuildLayer(Builder& builder, const proto::Layer& layer, const Value& x);

}  // namespace halyard
