#include "nn/layers/window.h"

namespace halyard {
namespace {

Slide SlideAlong(int in, int size, int stride, proto::Padding::Type padding) {
  if (padding == proto::Padding::valid) return {in, (in - size) / stride + 1, size, stride};
  const int out = (in - 1) / stride + 1;
  const int total = std::max(0, (out - 1) * stride - in + size);
  return {in, out, size, stride, total / 2, total - total / 2};
}

}  // namespace

absl::StatusOr<Shape> AsImage(const Shape& shape) {
  if (shape.size() == 2) return Shape{shape[0], shape[1], 1};
  if (shape.size() == 3) return shape;
  return BadInput("needs images of shape (height, width, channels), but its input has shape ", ShapeText(shape));
}

absl::StatusOr<Window> SlideOver(const Shape& image, const Pair& size, const Pair& strides,
                                 proto::Padding::Type padding) {
  ASSIGN_OR_RETURN(const Shape whole, AsImage(image));
  if (padding == proto::Padding::valid && (size[0] > image[0] || size[1] > image[1])) {
    return BadInput("its window of ", ShapeText(size), " does not fit its input of shape ", ShapeText(image),
                    R"(; use a smaller one or "padding": "same")");
  }
  const int channels = whole[2];
  return Window{SlideAlong(image[0], size[0], strides[0], padding), SlideAlong(image[1], size[1], strides[1], padding),
                channels, channels};
}

}  // namespace halyard
