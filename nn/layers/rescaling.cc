#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const auto scale = static_cast<float>(layer.rescaling().scale());
  const auto offset = static_cast<float>(layer.rescaling().offset());
  Value y = builder.EmitLike(x, op::Elementwise{}, {x.id}, {.scale = scale, .offset = offset});
  builder.Differentiate(
      x, y, [=, &builder](TensorId dy) { return builder.Emit(op::Elementwise{}, {dy}, x.shape, {.scale = scale}); });
  return y;
}

const LayerRegistration kRescaling(proto::Layer::kRescaling, Build);

}  // namespace
}  // namespace halyard
