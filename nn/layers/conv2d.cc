#include "nn/layer.h"
#include "nn/layers/activation.h"
#include "nn/layers/linear.h"
#include "nn/layers/window.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::Conv2D& conv = layer.conv2d();
  ASSIGN_OR_RETURN(Window window, SlideOver(x.shape, conv.kernel_size(), conv.strides(), conv.padding()));
  window.out_channels = conv.filters();
  window.groups = conv.groups();
  if (window.in_channels % window.groups != 0 || window.out_channels % window.groups != 0) {
    return BadInput("groups is ", window.groups, ", which must divide both its input's ", window.in_channels,
                    " channels and its ", window.out_channels, " filters");
  }
  const Shape kernel = {window.y.size, window.x.size, window.in_channels / window.groups, window.out_channels};
  const Fans fans = Fans::Of(kernel[0] * kernel[1] * kernel[2], kernel[0] * kernel[1] * kernel[3]);
  const KernelAndBias weights = AddWeights(builder, layer.name(), conv, kernel, fans, {conv.filters()});
  return Activate(builder, conv.activation(),
                  Linear<op::Conv, op::ConvInputGradient, op::ConvKernelGradient>(builder, window, weights, x,
                                                                                  OutputShape(window)));
}

const LayerRegistration kConv2D(proto::Layer::kConv2D, Build);

}  // namespace
}  // namespace halyard
