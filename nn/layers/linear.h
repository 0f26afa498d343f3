#pragma once

#include "nn/builder.h"
#include "nn/initializers.h"

namespace halyard {

// The variables of a layer that multiplies by a kernel.
struct KernelAndBias {
  TensorId kernel = kNoTensor;
  TensorId bias = kNoTensor;
};

// "<name>/kernel" and "<name>/bias", as a layer's arguments describe them.
KernelAndBias AddWeights(Builder& builder, const std::string& name, const auto& arguments, const Shape& kernel_shape,
                         Fans fans, const Shape& bias_shape) {
  KernelAndBias weights = {builder.AddVariable(name + "/kernel", kernel_shape,
                                               Initially(arguments.kernel_initializer(), fans),
                                               builder.KernelRegularizer(arguments))};
  if (!arguments.use_bias()) return weights;
  const auto units = static_cast<double>(ElementCount(bias_shape));
  weights.bias =
      builder.AddVariable(name + "/bias", bias_shape, Initially(arguments.bias_initializer(), {units, units}),
                          arguments.bias_regularizer());
  return weights;
}

// The kernel applied to x, plus the bias. The three op kinds say how.
template <typename Forward, typename InputGradient, typename KernelGradient, typename Geometry>
Value Linear(Builder& builder, const Geometry& geometry, KernelAndBias weights, const Value& x,
             const Shape& out_shape) {
  Value y = builder.Emit(Forward{geometry}, {x.id, weights.kernel, weights.bias}, out_shape);
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    builder.Emit(
        {KernelGradient{geometry}, {x.id, dy}, {builder.GradientOf(weights.kernel), builder.GradientOf(weights.bias)}});
    return builder.Emit(InputGradient{geometry}, {dy, weights.kernel}, x.shape);
  });
  return y;
}

// From the last axis of x to one of `units`.
inline Value Project(Builder& builder, KernelAndBias weights, const Value& x, int64_t units) {
  Shape shape = x.shape;
  shape.back() = units;
  const Product product = {builder.LinesOf(x).lines, x.shape.back(), units};
  Value y = Linear<op::Dense, op::DenseInputGradient, op::DenseKernelGradient>(builder, product, weights, x, shape);
  y.mask = x.mask;
  return y;
}

}  // namespace halyard
