#pragma once

#include <vector>

#include "ps/float_copies.h"
#include "rpc/stream.h"
#include "tensor/layout.h"

namespace halyard {

// Carries parts of a flat buffer as a stream's payloads, for both ends. Floats before `narrow_end` travel as bfloat16.
class FloatWire {
 public:
  // The stream outlives it. `stores` are for what it takes.
  FloatWire(Stream& stream, Stores stores) : stream_(stream), stores_(stores) {}

  // What goes into one payload each.
  static std::vector<Range> Pieces(Range part, int64_t narrow_end);

  // `values` are the piece's. With an owner they may be lent, as Stream::Lend has it.
  absl::Status Send(const google::protobuf::Message& header, Range piece, int64_t narrow_end, const float* values,
                    std::shared_ptr<const void> owner);

  // Takes the last frame's payload as the first floats of `room`, and returns their number.
  absl::StatusOr<int64_t> Take(Range room, int64_t narrow_end, float* values);

 private:
  Stream& stream_;
  const Stores stores_;
};

}  // namespace halyard
