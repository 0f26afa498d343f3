#include "nn/layers/activation.h"

#include "nn/layer.h"

namespace halyard {
namespace {

Value Relu(Builder& builder, const Value& x) {
  Value y = builder.Emit(op::Elementwise{}, {x.id}, x.shape, {.relu = true});
  builder.Differentiate(
      x, y, [&builder, y](TensorId dy) { return builder.Emit(op::Elementwise{}, {dy}, y.shape, {.gate = y.id}); });
  return y;
}

Value Softmax(Builder& builder, const Value& x) {
  const int width = x.shape.back();
  Value y = builder.Emit(op::Softmax{width}, {x.id}, x.shape);
  builder.Differentiate(x, y, [&builder, y, width](TensorId dy) {
    return builder.Emit(op::SoftmaxGradient{width}, {dy, y.id}, y.shape);
  });
  return y;
}

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  if (layer.has_relu()) return Relu(builder, x);
  if (layer.has_softmax()) return Softmax(builder, x);
  return Activate(builder, layer.activation().activation(), x);
}

const LayerRegistration kRelu(proto::Layer::kRelu, Build);
const LayerRegistration kSoftmax(proto::Layer::kSoftmax, Build);
const LayerRegistration kActivation(proto::Layer::kActivation, Build);

}  // namespace

Value Activate(Builder& builder, proto::Activation::Type type, const Value& x) {
  if (type == proto::Activation::relu) return Relu(builder, x);
  return type == proto::Activation::softmax ? Softmax(builder, x) : x;
}

}  // namespace halyard
