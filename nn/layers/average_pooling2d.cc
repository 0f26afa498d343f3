#include "nn/layer.h"
#include "nn/layers/window.h"

namespace halyard {
namespace {

Value Average(Builder& builder, const Window& window, const Value& x) {
  Value y = builder.Emit(op::AveragePool{window}, {x.id}, OutputShape(window));
  builder.Differentiate(
      x, y, [=, &builder](TensorId dy) { return builder.Emit(op::AveragePoolGradient{window}, {dy}, x.shape); });
  return y;
}

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::Pooling2D& pool = layer.average_pooling2d();
  ASSIGN_OR_RETURN(const Window window, SlideOver(x.shape, pool.pool_size(), pool.strides(), pool.padding()));
  return Average(builder, window, x);
}

absl::StatusOr<Value> BuildGlobal(Builder& builder, const proto::Layer&, const Value& x) {
  Pair whole;
  whole.Add(x.shape[0]);
  whole.Add(x.shape[x.shape.size() > 1]);
  ASSIGN_OR_RETURN(const Window window, SlideOver(x.shape, whole, whole, proto::Padding::valid));
  return Value{Average(builder, window, x).id, {window.out_channels}};
}

const LayerRegistration kAveragePooling2D(proto::Layer::kAveragePooling2D, Build);
const LayerRegistration kGlobalAveragePooling2D(proto::Layer::kGlobalAveragePooling2D, BuildGlobal);

}  // namespace
}  // namespace halyard
