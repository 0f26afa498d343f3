#pragma once

#include "data/image.h"

namespace halyard {

// A rectangle of an image's pixels.
template <typename T>
struct ImageView {
  const T* values;
  ImageSize size;
  int channels;
  // In values.
  int64_t row_stride = int64_t{size.width} * channels;

  // Its middle, in the proportions of `other`.
  ImageView CroppedLike(ImageSize other) const;
};

// Bilinear, and averaging when it shrinks so that fine detail does not alias. T is uint8_t or float.
template <typename T>
void Resize(const ImageView<T>& from, ImageSize size, T* out);

}  // namespace halyard
