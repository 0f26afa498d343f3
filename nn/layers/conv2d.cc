#include "nn/layer.h"
#include "nn/layers/linear.h"
#include "nn/layers/window.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::Conv2D& conv = layer.conv2d();
  ASSIGN_OR_RETURN(Window window, SlideOver(x.shape, conv.kernel_size(), conv.strides(), conv.padding()));
  window.out_channels = conv.filters();
  const Shape kernel = {window.y.size, window.x.size, window.in_channels, window.out_channels};
  return Linear<op::Conv, op::ConvInputGradient, op::ConvKernelGradient>(builder, layer.name(), conv, window, kernel, x,
                                                                         OutputShape(window));
}

const LayerRegistration kConv2D(proto::Layer::kConv2D, Build);

}  // namespace
}  // namespace halyard
