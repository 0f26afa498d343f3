#include "nn/layer.h"
#include "nn/layers/window.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::Pooling2D& pool = layer.max_pooling2d();
  ASSIGN_OR_RETURN(const Window window, SlideOver(x.shape, pool.pool_size(), pool.strides(), pool.padding()));
  const Shape shape = OutputShape(window);
  Value y = {builder.AddActivation(shape), shape};
  const TensorId choices = builder.AddNotes(DivideUp<int64_t>(ElementCount(shape), 2) * builder.rows());
  builder.Emit({op::MaxPool{window}, {x.id}, {y.id, choices}});
  builder.Differentiate(
      x, y, [=, &builder](TensorId dy) { return builder.Emit(op::MaxPoolGradient{window}, {dy, choices}, x.shape); });
  return y;
}

const LayerRegistration kMaxPooling2D(proto::Layer::kMaxPooling2D, Build);

}  // namespace
}  // namespace halyard
