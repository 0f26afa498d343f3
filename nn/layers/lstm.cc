#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  if (x.shape.size() != 2) {
    return BadInput("needs sequences of shape (steps, features), but its input has shape ", ShapeText(x.shape));
  }
  const int64_t steps = x.shape[0];
  const int64_t units = layer.lstm().units();
  const Recurrence recurrence = {static_cast<int>(steps), layer.lstm().units(), layer.lstm().return_sequences()};
  const Product projection = {builder.rows() * steps, x.shape[1], 4 * units};

  const TensorId kernel = builder.AddVariable(layer.name() + "/kernel", {projection.in, projection.out},
                                              proto::Initializer::glorot_uniform, projection.in, projection.out);
  proto::Variable how;
  layer.lstm().unit_forget_bias() ? how.set_second_quarter_ones(true) : how.set_constant(0);
  const TensorId bias = builder.AddVariable(layer.name() + "/bias", {projection.out}, how);
  how.set_orthogonal(true);
  const TensorId recurrent = builder.AddVariable(layer.name() + "/recurrent_kernel", {units, projection.out}, how);

  // All steps' inputs are projected in one product, which leaves only the recurrent one in the loop.
  const Value inputs = builder.Emit(op::Dense{projection}, {x.id, kernel, bias}, {steps, projection.out});
  const Shape shape = recurrence.sequences ? Shape{steps, units} : Shape{units};
  Value y = {builder.AddActivation(shape), shape};
  const TensorId states = builder.AddActivation({steps, units});
  const TensorId gates = builder.AddNotes(builder.graph().tensors[inputs.id].size);
  const TensorId cells = builder.AddNotes(builder.graph().tensors[states].size);
  builder.Emit({op::Lstm{recurrence}, {inputs.id, recurrent}, {y.id, states, gates, cells}});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    const TensorId dinputs = builder.Emit(op::LstmGradient{recurrence}, {dy, recurrent, gates, cells}, inputs.shape).id;
    builder.Emit({op::DenseKernelGradient{{projection.rows, units, projection.out}},
                  {states, dinputs},
                  {builder.GradientOf(recurrent), kNoTensor}});
    builder.Emit(
        {op::DenseKernelGradient{projection}, {x.id, dinputs}, {builder.GradientOf(kernel), builder.GradientOf(bias)}});
    return builder.Emit(op::DenseInputGradient{projection}, {dinputs, kernel}, x.shape);
  });
  return y;
}

const LayerRegistration kLstm(proto::Layer::kLstm, Build);

}  // namespace
}  // namespace halyard
