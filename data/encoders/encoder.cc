#include "data/encoders/encoder.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "data/unicode.h"

namespace halyard {

absl::Status InputEncoder::Require(bool consistent) {
  return consistent ? absl::OkStatus() : BadInput("what was saved of its preparation is inconsistent");
}

absl::Status InColumn(absl::string_view column, const absl::Status& status) {
  return status.ok() ? status : In("column " + Quoted(column), status);
}

absl::Status ReadFloats(const Field& field, int64_t width, float* out) {
  if (field.count == 0) {
    std::fill_n(out, width, NAN);
    return absl::OkStatus();
  }
  if (field.count != width || (width > 1 && field.kind != Field::kNumbers)) {
    return BadRecord("it holds ", Count(field.count, field.kind == Field::kNumbers ? "number" : "string"), ", not ",
                     Count(width, "number"));
  }
  if (field.kind == Field::kNumbers) {
    ForEachNumber(field.type, field.bytes, [&](int64_t i, auto value) { out[i] = static_cast<float>(value); });
  } else {
    const ParsedNumber number = ParseNumber(field.bytes, field.style);
    if (number.kind > ParsedNumber::kMissing) return BadRecord(WhyNotANumber(field.bytes, number.kind));
    *out = number.kind == ParsedNumber::kNumber ? static_cast<float>(number.value) : NAN;
  }
  if (std::none_of(out, out + width, [](float value) { return std::isinf(value); })) return absl::OkStatus();
  return BadRecord("it holds a number that is infinite, or too large for float32");
}

}  // namespace halyard
