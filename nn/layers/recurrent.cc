#include "nn/layer.h"
#include "nn/layers/linear.h"

namespace halyard {
namespace {

// What LSTM and GRU layers share: their kernels, and the tensors around their recurrence.
struct Recurrent {
  Recurrent(Builder& builder, const std::string& name, const auto& arguments, int gates, const Value& x)
      : shape{static_cast<int>(x.shape[0]), arguments.units(), gates, arguments.return_sequences()},
        product{int64_t{builder.rows()} * shape.steps, shape.units, gates * shape.units},
        kernel(builder.AddVariable(name + "/kernel", {x.shape[1], product.out},
                                   Initially(arguments.kernel_initializer(), Fans::Of(x.shape[1], product.out)),
                                   builder.KernelRegularizer(arguments))),
        recurrent_kernel(
            builder.AddVariable(name + "/recurrent_kernel", {product.in, product.out},
                                Initially(arguments.recurrent_initializer(), Fans::Of(product.in, product.out)),
                                arguments.recurrent_regularizer())),
        states(builder.AddActivation({shape.steps, shape.units})),
        gate_notes(builder.AddNotes(4 * product.rows * shape.units)) {}

  Value NewOutput(Builder& builder, const Value& x) const {
    const Shape out = shape.sequences ? Shape{shape.steps, shape.units} : Shape{shape.units};
    return {builder.AddActivation(out), out, shape.sequences ? x.mask : kNoTensor};
  }

  Recurrence shape;
  // The recurrent one, of all steps.
  Product product;
  TensorId kernel, recurrent_kernel, states, gate_notes;
};

// In both, all steps' inputs are projected in one product, which leaves only the recurrent one in the loop.
absl::StatusOr<Value> BuildLstm(Builder& builder, const proto::Layer& layer, const Value& x) {
  RETURN_IF_ERROR(CheckSequence(x));
  const proto::Lstm& lstm = layer.lstm();
  const Recurrent r(builder, layer.name(), lstm, 4, x);
  proto::Variable how = Constant(0);
  if (lstm.unit_forget_bias()) how.set_second_quarter_ones(true);
  const TensorId bias = lstm.use_bias()
                            ? builder.AddVariable(layer.name() + "/bias", {r.product.out}, how, lstm.bias_regularizer())
                            : kNoTensor;
  const Value inputs = Project(builder, {r.kernel, bias}, x, r.product.out);
  Value y = r.NewOutput(builder, x);
  const TensorId cells = builder.AddNotes(r.product.rows * r.shape.units);
  builder.Emit({op::Lstm{r.shape}, {inputs.id, r.recurrent_kernel, x.mask}, {y.id, r.states, r.gate_notes, cells}});
  builder.Differentiate(inputs, y, [=, &builder](TensorId dy) {
    Value dinputs =
        builder.Emit(op::LstmGradient{r.shape}, {dy, r.recurrent_kernel, r.gate_notes, cells, x.mask}, inputs.shape);
    builder.Emit({op::DenseKernelGradient{r.product},
                  {r.states, dinputs.id},
                  {builder.GradientOf(r.recurrent_kernel), kNoTensor}});
    return dinputs;
  });
  return y;
}

absl::StatusOr<Value> BuildGru(Builder& builder, const proto::Layer& layer, const Value& x) {
  RETURN_IF_ERROR(CheckSequence(x));
  const proto::Gru& gru = layer.gru();
  const Recurrent r(builder, layer.name(), gru, 3, x);
  const TensorId biases = gru.use_bias() ? builder.AddVariable(layer.name() + "/bias", {2, r.product.out}, Constant(0),
                                                               gru.bias_regularizer())
                                         : kNoTensor;
  const TensorId recurrent_bias = builder.PartOf(biases, 1, 2);
  const Value inputs = Project(builder, {r.kernel, builder.PartOf(biases, 0, 2)}, x, r.product.out);
  Value y = r.NewOutput(builder, x);
  builder.Emit(
      {op::Gru{r.shape}, {inputs.id, r.recurrent_kernel, x.mask, recurrent_bias}, {y.id, r.states, r.gate_notes}});
  builder.Differentiate(inputs, y, [=, &builder](TensorId dy) {
    Value dinputs = {builder.AddActivation(inputs.shape), inputs.shape};
    const TensorId dproducts = builder.AddActivation(inputs.shape);
    builder.Emit({op::GruGradient{r.shape}, {dy, r.recurrent_kernel, r.gate_notes, r.states}, {dinputs.id, dproducts}});
    builder.Emit({op::DenseKernelGradient{r.product},
                  {r.states, dproducts},
                  {builder.GradientOf(r.recurrent_kernel), builder.GradientOf(recurrent_bias)}});
    return dinputs;
  });
  return y;
}

const LayerRegistration kLstm(proto::Layer::kLstm, BuildLstm);
const LayerRegistration kGru(proto::Layer::kGru, BuildGru);

}  // namespace
}  // namespace halyard
