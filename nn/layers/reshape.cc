#include <algorithm>

#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> BuildIdentity(Builder&, const proto::Layer&, const Value& x) { return x; }

absl::StatusOr<Value> BuildFlatten(Builder&, const proto::Layer&, const Value& x) {
  return Value{x.id, {ElementCount(x.shape)}, kNoTensor, x.input};
}

absl::StatusOr<Value> BuildReshape(Builder&, const proto::Layer& layer, const Value& x) {
  const auto& target = layer.reshape().target_shape();
  if (std::ranges::contains(target, 0) || std::ranges::count(target, -1) > 1) {
    return BadInput("target_shape is ", ShapeText(target), "; its sizes must be positive, but for one that may be -1");
  }
  Shape shape(target.begin(), target.end());
  if (const auto rest = std::ranges::find(shape, -1); rest != shape.end()) {
    *rest = 1;
    *rest = ElementCount(x.shape) / ElementCount(shape);
  }
  if (ElementCount(shape) != ElementCount(x.shape)) {
    return BadInput("its input of shape ", ShapeText(x.shape), " has ", ElementCount(x.shape),
                    " values, which do not fill target_shape ", ShapeText(target), " exactly");
  }
  return Value{x.id, shape, kNoTensor, x.input};
}

const LayerRegistration kIdentity(proto::Layer::kIdentity, BuildIdentity);
const LayerRegistration kFlatten(proto::Layer::kFlatten, BuildFlatten);
const LayerRegistration kReshape(proto::Layer::kReshape, BuildReshape);

}  // namespace
}  // namespace halyard
