#pragma once

#include "base/status.h"
#include "nn/builder.h"

namespace halyard {

using Pair = google::protobuf::RepeatedField<int32_t>;

// (height, width, channels), from that or from (height, width) as one channel.
absl::StatusOr<Shape> AsImage(const Shape& shape);

// Slides a window over images, with Keras's padding. The result has as many channels out as in.
absl::StatusOr<Window> SlideOver(const Shape& image, const Pair& size, const Pair& strides,
                                 proto::Padding::Type padding);

inline Shape OutputShape(const Window& window) { return {window.y.out, window.x.out, window.out_channels}; }

}  // namespace halyard
