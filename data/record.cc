#include "data/record.h"

#include <charconv>
#include <cmath>

namespace halyard {
namespace {

// A number has one spelling whatever its type, where to_chars alone would write 1e+05, -0 and -nan.
template <typename Number>
std::string Spelling(Number value) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::isnan(value)) return "nan";
    if (value == std::trunc(value) && std::abs(value) < 0x1p63) return Spelling(static_cast<int64_t>(value));
  }
  char digits[32];
  return {digits, std::to_chars(digits, std::end(digits), value).ptr};
}

}  // namespace

absl::StatusOr<absl::string_view> TextOf(const Field& field, std::string& room) {
  if (field.count > 1) return BadRecord("it holds ", field.count, " values, where one was expected");
  if (field.kind != Field::kNumbers) return field.bytes;
  room.clear();
  ForEachNumber(field.type, field.bytes, [&](int64_t, auto value) { room = Spelling(value); });
  return room;
}

}  // namespace halyard
