#include "ps/float_wire.h"

namespace halyard {
namespace {

// A payload stays in the processor's cache between gRPC's reading it and its being taken.
constexpr int64_t kPieceBytes = 512 << 10;
constexpr int64_t kNarrowBytes = 2;

}  // namespace

std::vector<Range> FloatWire::Pieces(Range part, int64_t narrow_end) {
  std::vector<Range> pieces = part.Overlap({0, narrow_end}).Pieces(kPieceBytes / kNarrowBytes);
  std::ranges::copy(part.Overlap({narrow_end, part.end}).Pieces(kPieceBytes / sizeof(float)),
                    std::back_inserter(pieces));
  return pieces;
}

absl::Status FloatWire::Send(const google::protobuf::Message& header, Range piece, int64_t narrow_end,
                             const float* values, std::shared_ptr<const void> owner) {
  const std::span floats(values, piece.size());
  if (piece.begin < narrow_end) {
    return stream_.SendMade(header, piece.size() * kNarrowBytes, [&](std::byte* to) { NarrowToBfloat16(floats, to); });
  }
  return owner ? stream_.Lend(header, std::as_bytes(floats), std::move(owner))
               : stream_.Send(header, std::as_bytes(floats));
}

absl::StatusOr<int64_t> FloatWire::Take(Range room, int64_t narrow_end, float* values) {
  const bool narrow = room.begin < narrow_end;
  const int64_t value_bytes = narrow ? kNarrowBytes : sizeof(float);
  int64_t count = 0;
  const auto take = [&](std::span<const std::byte> run) {
    const std::span part(values + count, run.size() / value_bytes);
    (narrow ? WidenFromBfloat16 : CopyFloats)(run.data(), part, stores_);
    count += part.size();
  };
  RETURN_IF_ERROR(stream_.TakeRuns(room.size() * value_bytes, take).status());
  FinishStores();
  if (count == 0) return Failure("received an empty payload");
  return count;
}

}  // namespace halyard
