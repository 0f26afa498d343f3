#include "nn/layer.h"
#include "nn/layers/window.h"

namespace halyard {
namespace {

// Puts `padding` zeros at each end of an axis.
Value Pad(Builder& builder, const Value& x, size_t axis, int padding) {
  if (padding == 0) return {x.id, x.shape};
  Shape shape = x.shape;
  shape[axis] += 2 * padding;
  const int in = ElementCount(std::span(x.shape).subspan(axis));
  const int out = std::min(ElementCount(std::span(shape).subspan(axis)), kMaxElements);
  const int shift = (out - in) / 2;
  Value y = builder.Emit(op::ShiftChannels{in, out, shift}, {x.id}, shape);
  builder.Differentiate(
      x, y, [=, &builder](TensorId dy) { return builder.Emit(op::ShiftChannels{out, in, -shift}, {dy}, x.shape); });
  return y;
}

absl::StatusOr<Value> BuildChannels(Builder& builder, const proto::Layer& layer, const Value& x) {
  return Pad(builder, x, x.shape.size() - 1, layer.channel_padding().channels());
}

absl::StatusOr<Value> BuildBorders(Builder& builder, const proto::Layer& layer, const Value& x) {
  ASSIGN_OR_RETURN(const Shape image, AsImage(x.shape));
  const Pair& padding = layer.zero_padding2d().padding();
  return Pad(builder, Pad(builder, {x.id, image}, 1, padding[1]), 0, padding[0]);
}

const LayerRegistration kChannelPadding(proto::Layer::kChannelPadding, BuildChannels);
const LayerRegistration kZeroPadding2D(proto::Layer::kZeroPadding2D, BuildBorders);

}  // namespace
}  // namespace halyard
