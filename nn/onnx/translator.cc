#include "nn/onnx/translator.h"

#include <algorithm>
#include <cmath>

namespace halyard {
namespace {

template <typename Kind, typename... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<Kind, Kinds> || ...);

// Every other op must have a translation, or this file does not compile.
template <typename Kind>
constexpr bool kComputesNoPrediction =
    kIsOneOf<Kind, op::DenseInputGradient, op::DenseKernelGradient, op::BiasGradient, op::ConvInputGradient,
             op::ConvKernelGradient, op::MaxPoolGradient, op::AveragePoolGradient, op::BatchNormGradient,
             op::LstmGradient, op::GruGradient, op::SoftmaxGradient, op::Loss, op::Output, op::EmbedGradient,
             op::GruStep, op::GruStepGradient, op::LayerNormGradient, op::FrozenNormGradient, op::Penalty,
             op::PenaltyGradient, op::AverageStepsGradient, op::MaxOfStepsGradient, op::LoadVectors,
             op::LoadVectorsGradient, op::SumOfPairsGradient, op::Mirror, PortableOp>;

Shape InShape(const Window& w) { return {w.y.in, w.x.in, w.in_channels}; }
Shape OutShape(const Window& w) { return {w.y.out, w.x.out, w.out_channels}; }

OnnxWriter::Attributes AttributesOf(const Window& w) {
  return {{"kernel_shape", Shape{w.y.size, w.x.size}},
          {"strides", Shape{w.y.stride, w.x.stride}},
          {"pads", Shape{w.y.pad_before, w.x.pad_before, w.y.pad_after, w.x.pad_after}}};
}

}  // namespace

OnnxTranslator::Name OnnxTranslator::Translate(const Shape& output_shape) {
  for (const Op& op : graph_.ops) {
    // ONNX's recurrent nodes project their own inputs.
    if (op.Is<op::Dense>() && (&op)[1].As<Recurrence>() != nullptr) continue;
    const auto add = [&]<typename Kind>(const Kind& kind) {
      if constexpr (!kComputesNoPrediction<Kind>) held_[op.out[0]] = Add(kind, op);
    };
    op.Is<PortableOp>() ? std::visit(add, std::get<PortableOp>(op.kind)) : std::visit(add, op.kind);
  }
  return As(graph_.ops.back().in[0], output_shape);
}

OnnxTranslator::Name OnnxTranslator::Reshape(const Name& value, Shape shape) {
  // 0 keeps the batch's length, whatever it is.
  shape.insert(shape.begin(), 0);
  return Node("Reshape", {value, writer_.Integers(shape)});
}

OnnxTranslator::Name OnnxTranslator::As(TensorId id, const Shape& shape, bool channels_first) {
  const Held& held = held_.at(id);
  if (held.shape == shape && held.channels_first == channels_first) return held.name;
  Name name = held.channels_first ? Node("Transpose", {held.name}, {{"perm", Shape{0, 2, 3, 1}}}) : held.name;
  if (held.shape != shape) name = Reshape(name, shape);
  return channels_first ? Node("Transpose", {name}, {{"perm", Shape{0, 3, 1, 2}}}) : name;
}

OnnxTranslator::Held OnnxTranslator::InLines(TensorId id, int64_t width) {
  Shape shape = held_.at(id).shape;
  if (shape.back() != width)
    shape = ElementCount(shape) == width ? Shape{width} : Shape{ElementCount(shape) / width, width};
  return {As(id, shape), shape};
}

const Input& OnnxTranslator::InputAt(const InputPlace& place) const {
  return *std::ranges::find(form_.inputs, place.offset, &Input::offset);
}

OnnxTranslator::Name OnnxTranslator::Variable(TensorId id, const Shape& shape,
                                              const std::function<int64_t(int64_t)>& source) {
  std::vector<float> values(ElementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = ValuesOf(id)[source(i)];
  int index = 0;
  while (model_.layout.range(index).begin != graph_.tensors[id].offset) ++index;
  return writer_.Floats(model_.layout.variables()[index].name(), shape, values);
}

OnnxTranslator::Name OnnxTranslator::VariableOr(TensorId id, int64_t channels, float absent) {
  return id != kNoTensor ? Variable(id, {channels}) : writer_.Floats("", {channels}, std::vector(channels, absent));
}

OnnxTranslator::Held OnnxTranslator::Add(const op::LoadFeatures& input, const Op&) {
  const Input& given = InputAt(input);
  const Name floats =
      given.type == ElementType::kFloat32 ? given.name : Node("Cast", {given.name}, {{"to", OnnxWriter::kFloat}});
  return given.shape.empty() ? Held{Reshape(floats, {1}), {1}} : Held{floats, given.shape};
}

// Nothing is gated or dropped in a prediction.
OnnxTranslator::Held OnnxTranslator::Add(const op::Elementwise&, const Op& op) {
  Held y = held_.at(op.in[0]);
  const Finish& finish = op.finish;
  if (finish.Adds()) y.name = Node("Add", {y.name, As(finish.addend, y.shape, y.channels_first)});
  if (finish.scale != 1) y.name = Node("Mul", {y.name, writer_.Float(finish.scale)});
  if (finish.offset != 0) y.name = Node("Add", {y.name, writer_.Float(finish.offset)});
  if (finish.relu) y.name = Node("Relu", {y.name});
  return y;
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Activate& activate, const Op& op) {
  const Held& held = held_.at(op.in[0]);
  const Name& x = held.name;
  const auto is = [&](Name y) { return Held{std::move(y), held.shape, held.channels_first}; };
  switch (activate.function) {
    case Function::kSigmoid:
      return is(Node("Sigmoid", {x}));
    case Function::kTanh:
      return is(Node("Tanh", {x}));
    case Function::kGelu: {
      const Name error_function = Node("Erf", {Node("Div", {x, writer_.Float(std::sqrt(2.0F))})});
      return is(Node("Mul", {Node("Mul", {x, Node("Add", {error_function, writer_.Float(1)})}), writer_.Float(0.5F)}));
    }
    case Function::kSilu:
      return is(Node("Mul", {x, Node("Sigmoid", {x})}));
    case Function::kMish:
      return is(Node("Mul", {x, Node("Tanh", {Node("Softplus", {x})})}));
    case Function::kElu:
      return is(Node("Elu", {x}));
    case Function::kSelu:
      return is(Node("Selu", {x}));
    case Function::kLeakyRelu:
      return is(Node("LeakyRelu", {x}, {{"alpha", activate.negative_slope}}));
    case Function::kRelu6:
      return is(Node("Clip", {x, writer_.Float(0), writer_.Float(6)}));
    case Function::kSoftplus:
      return is(Node("Softplus", {x}));
    case Function::kSoftsign:
      return is(Node("Softsign", {x}));
    case Function::kHardSigmoid:
      return is(Node("HardSigmoid", {x}, {{"alpha", 1.0F / 6}}));
    case Function::kHardSilu:
      break;
  }
  return is(Node("HardSwish", {x}));
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Softmax& softmax, const Op& op) {
  const Held x = InLines(op.in[0], softmax.width);
  return {Node("Softmax", {x.name}), x.shape};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Dense& dense, const Op& op) {
  Held y = InLines(op.in[0], dense.in);
  y.name = Node("MatMul", {y.name, Variable(op.in[1], {dense.in, dense.out})});
  y.shape.back() = dense.out;
  if (op.in[2] != kNoTensor) y.name = Node("Add", {y.name, Variable(op.in[2], {dense.out})});
  return y;
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Conv& conv, const Op& op) {
  const int64_t taps = conv.y.size * conv.x.size, in = conv.in_channels / conv.groups, out = conv.out_channels;
  std::vector<Name> operands = {As(op.in[0], InShape(conv), true),
                                Variable(op.in[1], {out, in, conv.y.size, conv.x.size}, [=](int64_t i) {
                                  return (i % taps * in + i / taps % in) * out + i / taps / in;
                                })};
  if (op.in[2] != kNoTensor) operands.push_back(Variable(op.in[2], {out}));
  OnnxWriter::Attributes attributes = AttributesOf(conv);
  attributes["group"] = int64_t{conv.groups};
  return {Node("Conv", operands, attributes), OutShape(conv), true};
}

OnnxTranslator::Held OnnxTranslator::AddPool(const std::string& type, const Window& window, const Op& op) {
  return {Node(type, {As(op.in[0], InShape(window), true)}, AttributesOf(window)), OutShape(window), true};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::ShiftChannels& shift, const Op& op) {
  Held y = InLines(op.in[0], shift.in_channels);
  // All that goes before each axis, and then all that goes after.
  Shape pads(2 * (y.shape.size() + 1));
  pads[y.shape.size()] = shift.shift;
  pads.back() = shift.out_channels - shift.in_channels - shift.shift;
  y.name = Node("Pad", {y.name, writer_.Integers(pads)});
  y.shape.back() = shift.out_channels;
  return y;
}

OnnxTranslator::Held OnnxTranslator::Add(const op::BatchNorm& norm, const Op& op) {
  // ONNX normalizes axis 1.
  Shape shape = held_.at(op.in[0]).shape;
  if (shape.size() != 3 || shape.back() != norm.channels)
    shape = norm.pixels == 1 ? Shape{norm.channels} : Shape{norm.pixels, 1, norm.channels};
  const bool image = shape.size() == 3;
  return {
      Node("BatchNormalization",
           {As(op.in[0], shape, image), VariableOr(op.in[1], norm.channels, 1), VariableOr(op.in[2], norm.channels, 0),
            Variable(op.in[3], {norm.channels}), Variable(op.in[4], {norm.channels})},
           {{"epsilon", norm.epsilon}}),
      shape, image};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::LayerNorm& norm, const Op& op) {
  const Held x = InLines(op.in[0], norm.width);
  return {Node("LayerNormalization", {x.name, VariableOr(op.in[1], norm.width, 1), VariableOr(op.in[2], norm.width, 0)},
               {{"epsilon", norm.epsilon}}),
          x.shape};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Join& join, const Op& op) {
  Held y = InLines(op.in[0], join.left_width);
  y.shape.back() = join.width - join.left_width;
  y.name = Node("Concat", {y.name, As(op.in[1], y.shape)}, {{"axis", int64_t{-1}}});
  y.shape.back() = join.width;
  return y;
}

}  // namespace halyard
