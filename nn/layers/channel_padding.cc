#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const int padding = layer.channel_padding().channels();
  const int in = x.shape.back();
  Shape shape = x.shape;
  shape.back() += 2 * padding;
  const int out = shape.back();
  Value y = builder.Emit(op::ShiftChannels{in, out, padding}, {x.id}, shape);
  builder.Differentiate(
      x, y, [=, &builder](TensorId dy) { return builder.Emit(op::ShiftChannels{out, in, -padding}, {dy}, x.shape); });
  return y;
}

const LayerRegistration kChannelPadding(proto::Layer::kChannelPadding, Build);

}  // namespace
}  // namespace halyard
