// IDX: two zero bytes, the element type, the rank, a 32-bit size for each axis, and the values; all big-endian.
#include <arpa/inet.h>

#include <map>

#include "data/readers/array_files.h"

namespace halyard {
namespace {

absl::StatusOr<ArrayHeader> ReadHeader(InputFile& file) {
  using Types = proto::ArrayInput;
  const std::map<char, NumberType> types = {{0x08, Types::uint8}, {0x09, Types::int8},    {0x0b, Types::int16},
                                            {0x0c, Types::int32}, {0x0d, Types::float32}, {0x0e, Types::float64}};
  ASSIGN_OR_RETURN(const absl::string_view start, file.Peek(4 + 4 * UINT8_MAX));
  if (start.size() < 4 || start[0] != 0 || start[1] != 0 || !types.contains(start[2]) || start[3] == 0) {
    return BadInput(file.name(), " is not an IDX file: it does not start with two zero bytes, a type and a rank");
  }
  ArrayHeader header = {Shape(static_cast<uint8_t>(start[3])), types.at(start[2]), /*big_endian=*/true};
  const size_t length = 4 + 4 * header.shape.size();
  if (start.size() < length) return BadInput(file.name(), " is truncated: it ends inside its header");
  for (size_t i = 0; i < header.shape.size(); ++i) header.shape[i] = ntohl(Load<uint32_t>(&start[4 + 4 * i]));
  file.Skip(length);
  return header;
}

const ReaderRegistration kIdx(proto::Source::kIdx, [](const proto::Source& source) -> ReaderOpeners {
  const proto::IdxSource& idx = source.idx();
  if (!idx.has_labels()) return std::vector{ArraysSideBySide({kFeaturesColumn}, {idx.images()}, ReadHeader)};
  return std::vector{ArraysSideBySide({kFeaturesColumn, kLabelColumn}, {idx.images(), idx.labels()}, ReadHeader)};
});

}  // namespace
}  // namespace halyard
