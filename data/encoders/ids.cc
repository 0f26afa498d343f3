#include <algorithm>
#include <limits>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "data/encoders/encoder.h"
#include "data/encoders/id_key.h"
#include "data/unicode.h"

namespace halyard {
namespace {

template <typename Number>
absl::StatusOr<Key> KeyOfNumber(int column, Number value) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (std::isnan(value)) return Key::OfText(column, "");
    if (value != std::floor(value) || std::abs(value) >= std::ldexp(1.0, std::numeric_limits<Number>::digits)) {
      return BadRecord(value, " is not a whole number that a float holds exactly; store ids as integers or as text");
    }
  }
  return std::is_signed_v<Number> ? Key::OfSigned(column, value) : Key::OfUnsigned(column, value);
}

// In a column of one id, an empty or missing value is an id of its own. In a list, it is no id.
class IdsEncoder : public InputEncoder {
 public:
  using InputEncoder::InputEncoder;

  absl::Status Adapt(Fields) override {
    set_shape(WantedShape());
    return Restore();
  }

  ElementType type() const override { return ElementType::kKey; }

  absl::Status Encode(Fields fields, char* out) override {
    auto* keys = reinterpret_cast<Key*>(out);
    for (size_t i = 0; i < fields.size(); ++i, keys += length_) {
      const absl::Status status = EncodeColumn(spec_.shared() ? 0 : i, fields[i], {keys, length_});
      if (!status.ok()) return InColumn(spec_.columns(i), status);
    }
    return absl::OkStatus();
  }

  absl::Status Restore() override {
    if (spec_.columns_size() > kMostKeyColumns)
      return BadInput("it has more than ", Grouped(kMostKeyColumns), " columns");
    return Require(shape() == WantedShape());
  }

  std::vector<std::string> Notes() const override {
    if (cut_ == 0) return {};
    return {absl::StrCat("input ", Quoted(prepared_.spec().name()), " has ", Count(cut_, "list"), " of more than ",
                         Count(length_, "id"), ", whose ends were cut off")};
  }

 private:
  Shape WantedShape() const {
    return spec_.has_length() ? Shape{spec_.columns_size(), spec_.length()} : Shape{spec_.columns_size()};
  }

  absl::Status EncodeColumn(int column, const Field& field, std::span<Key> keys) {
    absl::Status status;
    size_t count = 0;
    const auto add = [&](const absl::StatusOr<Key>& key) {
      if (!key.ok()) return status.Update(key.status());
      if (spec_.has_length() && *key == Key::OfText(column, "")) return;
      if (count < keys.size()) keys[count] = *key;
      ++count;
    };
    if (field.kind == Field::kNumbers) {
      ForEachNumber(field.type, field.bytes, [&](int64_t, auto value) { add(KeyOfNumber(column, value)); });
    } else {
      ForEachString(field, [&](absl::string_view text) {
        if (!spec_.has_separator()) return add(KeyOfSpelling(column, text, field.style));
        for (const absl::string_view part : absl::StrSplit(text, spec_.separator()))
          add(KeyOfSpelling(column, part, field.style));
      });
    }
    if (count > 1 && !spec_.has_length()) return BadRecord("it holds ", count, " ids; give the input a length");
    if (count == 0 && !spec_.has_length()) keys[count++] = Key::OfText(column, "");
    cut_ += count > keys.size();
    std::ranges::fill(keys.subspan(std::min(count, keys.size())), Key());
    return status;
  }

  const proto::IdsInput& spec_ = prepared_.spec().ids();
  const size_t length_ = std::max(spec_.length(), 1);
  int64_t cut_ = 0;
};

}  // namespace

std::unique_ptr<InputEncoder> NewIdsEncoder(proto::PreparedInput prepared) {
  return std::make_unique<IdsEncoder>(std::move(prepared));
}

}  // namespace halyard
