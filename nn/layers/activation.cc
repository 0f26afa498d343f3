#include "nn/layers/activation.h"

#include "nn/layer.h"

namespace halyard {
namespace {

Value Relu(Builder& builder, const Value& x) {
  Value y = builder.EmitLike(x, op::Elementwise{}, {x.id}, {.relu = true});
  builder.Differentiate(
      x, y, [&builder, y](TensorId dy) { return builder.Emit(op::Elementwise{}, {dy}, y.shape, {.gate = y.id}); });
  return y;
}

Value Softmax(Builder& builder, const Value& x) {
  const int width = x.shape.back();
  Value y = builder.EmitLike(x, op::Softmax{width}, {x.id});
  builder.Differentiate(x, y, [&builder, y, width](TensorId dy) {
    return builder.Emit(op::SoftmaxGradient{width}, {dy, y.id}, y.shape);
  });
  return y;
}

Value Apply(Builder& builder, Function function, const Value& x, float negative_slope = 0.2F) {
  const op::Activate activate = {FlatLines::Of(builder.graph().tensors[x.id].size), function, negative_slope};
  Value y = builder.EmitLike(x, activate, {x.id, kNoTensor});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) { return builder.Emit(activate, {x.id, dy}, x.shape); });
  return y;
}

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  if (layer.has_relu()) return Relu(builder, x);
  if (layer.has_softmax()) return Softmax(builder, x);
  if (layer.has_leaky_relu()) return Apply(builder, Function::kLeakyRelu, x, layer.leaky_relu().negative_slope());
  return Activate(builder, layer.activation().activation(), x);
}

const LayerRegistration kRelu(proto::Layer::kRelu, Build);
const LayerRegistration kLeakyRelu(proto::Layer::kLeakyRelu, Build);
const LayerRegistration kSoftmax(proto::Layer::kSoftmax, Build);
const LayerRegistration kActivation(proto::Layer::kActivation, Build);

}  // namespace

Value Activate(Builder& builder, proto::Activation::Type type, const Value& x) {
  using proto::Activation;
  switch (type) {
    case Activation::linear:
      break;
    case Activation::relu:
      return Relu(builder, x);
    case Activation::softmax:
      return Softmax(builder, x);
    case Activation::sigmoid:
      return Apply(builder, Function::kSigmoid, x);
    case Activation::tanh:
      return Apply(builder, Function::kTanh, x);
    case Activation::gelu:
      return Apply(builder, Function::kGelu, x);
    case Activation::silu:
      return Apply(builder, Function::kSilu, x);
    case Activation::mish:
      return Apply(builder, Function::kMish, x);
    case Activation::elu:
      return Apply(builder, Function::kElu, x);
    case Activation::selu:
      return Apply(builder, Function::kSelu, x);
    case Activation::leaky_relu:
      return Apply(builder, Function::kLeakyRelu, x);
    case Activation::relu6:
      return Apply(builder, Function::kRelu6, x);
    case Activation::softplus:
      return Apply(builder, Function::kSoftplus, x);
    case Activation::softsign:
      return Apply(builder, Function::kSoftsign, x);
    case Activation::hard_sigmoid:
      return Apply(builder, Function::kHardSigmoid, x);
    case Activation::hard_silu:
      return Apply(builder, Function::kHardSilu, x);
  }
  return x;
}

}  // namespace halyard
