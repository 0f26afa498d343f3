#pragma once

#include <vector>

#include "rpc/stream.h"
#include "tensor/layout.h"

namespace halyard {

// Carries parts of a flat buffer as a stream's payloads, for both ends. Floats before `narrow_end` travel as bfloat16.
class FloatWire {
 public:
  // The stream outlives it.
  explicit FloatWire(Stream& stream) : stream_(stream) {}

  // What goes into one payload each.
  static std::vector<Range> Pieces(Range part, int64_t narrow_end);

  // `values` are the piece's. With an owner they may be lent, as Stream::Lend has it.
  absl::Status Send(const google::protobuf::Message& header, Range piece, int64_t narrow_end, const float* values,
                    std::shared_ptr<const void> owner);

  // Takes the last frame's payload as the first floats of `room`, and returns their number.
  absl::StatusOr<int64_t> Take(Range room, int64_t narrow_end, float* values);

 private:
  Stream& stream_;
  std::vector<std::byte> narrow_;
};

}  // namespace halyard
