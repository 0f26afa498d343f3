#include "nn/layer.h"
#include "nn/layers/linear.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const int64_t in = x.shape.back();
  const Product product = {builder.rows() * (ElementCount(x.shape) / in), in, layer.dense().units()};
  Shape shape = x.shape;
  shape.back() = product.out;
  return Linear<op::Dense, op::DenseInputGradient, op::DenseKernelGradient>(
      builder, layer.name(), layer.dense(), product, {product.in, product.out}, x, shape);
}

const LayerRegistration kDense(proto::Layer::kDense, Build);

}  // namespace
}  // namespace halyard
