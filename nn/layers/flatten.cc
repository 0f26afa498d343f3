#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder&, const proto::Layer&, const Value& x) {
  return Value{x.id, {ElementCount(x.shape)}};
}

const LayerRegistration kFlatten(proto::Layer::kFlatten, Build);

}  // namespace
}  // namespace halyard
