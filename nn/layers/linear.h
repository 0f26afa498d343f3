#pragma once

#include "nn/builder.h"
#include "nn/layers/activation.h"

namespace halyard {

// activation(kernel applied to x, plus bias): all that dense and convolution layers share. The three op kinds say
// how the kernel is applied. Its last two axes are the input's and the output's channels.
template <typename Forward, typename InputGradient, typename KernelGradient, typename Geometry, typename Arguments>
Value Linear(Builder& builder, const std::string& name, const Arguments& arguments, const Geometry& geometry,
             const Shape& kernel_shape, const Value& x, const Shape& out_shape) {
  const int64_t units = kernel_shape.back();
  const double fan_in = static_cast<double>(ElementCount(kernel_shape)) / units;
  const double fan_out = static_cast<double>(ElementCount(kernel_shape)) / kernel_shape[kernel_shape.size() - 2];
  const TensorId kernel =
      builder.AddVariable(name + "/kernel", kernel_shape, arguments.kernel_initializer(), fan_in, fan_out);
  const TensorId bias = arguments.use_bias()
                            ? builder.AddVariable(name + "/bias", {units}, arguments.bias_initializer(), units, units)
                            : kNoTensor;
  const Value y = builder.Emit(Forward{geometry}, {x.id, kernel, bias}, out_shape);
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    builder.Emit({KernelGradient{geometry}, {x.id, dy}, {builder.GradientOf(kernel), builder.GradientOf(bias)}});
    return builder.Emit(InputGradient{geometry}, {dy, kernel}, x.shape);
  });
  return Activate(builder, arguments.activation(), y);
}

}  // namespace halyard
