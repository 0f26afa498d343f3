#include "data/record.h"

#include <charconv>

namespace halyard {

absl::StatusOr<absl::string_view> TextOf(const Field& field, std::string& room) {
  if (field.count > 1) return BadRecord("it holds ", field.count, " values, where one was expected");
  if (field.kind != Field::kNumbers) return field.bytes;
  room.clear();
  ForEachNumber(field.type, field.bytes, [&](int64_t, auto value) {
    char digits[32];
    room.assign(digits, std::to_chars(digits, std::end(digits), value).ptr);
  });
  return room;
}

}  // namespace halyard
