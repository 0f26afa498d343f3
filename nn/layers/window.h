#pragma once

#include "base/status.h"
#include "nn/builder.h"

namespace halyard {

using Pair = google::protobuf::RepeatedField<int32_t>;

// Slides a window over images of shape (height, width, channels), or (height, width) as one channel, with Keras's
// padding. The result has as many channels out as in.
absl::StatusOr<Window> SlideOver(const Shape& image, const Pair& size, const Pair& strides,
                                 proto::Padding::Type padding);

inline Shape OutputShape(const Window& window) { return {window.y.out, window.x.out, window.out_channels}; }

}  // namespace halyard
