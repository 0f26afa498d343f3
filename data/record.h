// What every kind of source is read as: records, each with a field for each of some named columns.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "data/number_text.h"
#include "data/numbers.h"
#include "tensor/shape.h"

namespace halyard {

// The most bytes in one record, and in one example.
inline constexpr int64_t kMaxRecordBytes = 256 << 20;

// The columns of sources that do not name their own.
inline constexpr char kFeaturesColumn[] = "features";
inline constexpr char kLabelColumn[] = "label";
inline constexpr char kFileColumn[] = "file";

// One column of one record. It borrows its bytes from the reader, until the next record.
struct Field {
  enum Kind : uint8_t {
    kMissing,
    // A table's cell, in UTF-8.
    kCell,
    // `count` strings of any bytes. If there are several, each follows four bytes with its length.
    kBytes,
    // `count` numbers of `type`.
    kNumbers,
  };

  static Field Bytes(absl::string_view bytes, int64_t count = 1) {
    return {.kind = kBytes, .bytes = bytes, .count = count};
  }
  static Field Numbers(absl::string_view bytes, NumberType type, const Shape* shape = nullptr) {
    return {kNumbers, {}, type, bytes, static_cast<int64_t>(bytes.size()) / BytesOf(type), shape};
  }

  Kind kind = kMissing;
  NumberStyle style;
  NumberType type = proto::ArrayInput::uint8;
  absl::string_view bytes;
  int64_t count = 0;
  // Null for a plain list. It lasts as long as the file is open.
  const Shape* shape = nullptr;
};

using Fields = std::span<const Field>;

// Of a field that does not hold numbers.
template <typename Visitor>
void ForEachString(const Field& field, Visitor visit) {
  if (field.count == 1) visit(field.bytes);
  for (absl::string_view rest = field.count > 1 ? field.bytes : ""; !rest.empty();) {
    const absl::string_view text = rest.substr(sizeof(uint32_t), Load<uint32_t>(rest.data()));
    rest.remove_prefix(sizeof(uint32_t) + text.size());
    visit(text);
  }
}

// The one value of a field as text, which may be kept in `room`. A missing value is empty.
absl::StatusOr<absl::string_view> TextOf(const Field& field, std::string& room);

// An error that spoils one record, so reading can go on if the user allows that. Any other error ends it.
template <typename... Parts>
absl::Status BadRecord(const Parts&... parts) {
  return absl::DataLossError(absl::StrCat(parts...));
}

inline bool IsBadRecord(const absl::Status& status) { return absl::IsDataLoss(status); }

// Reads one file, or files that belong side by side.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // Empty if there are no records to tell.
  virtual const std::vector<std::string>& columns() const = 0;

  // Fills a field for each of `wanted`, which are places in columns(). False at the end. A BadRecord does not say
  // where it is; other errors do.
  virtual absl::StatusOr<bool> Next(std::span<const int> wanted, Field* fields) = 0;

  // The last record's file, and its line or offset.
  virtual std::string Where() const = 0;

  // For a message about its columns.
  virtual std::string Name() const = 0;

  // What a user should know if the last record turns out to be bad.
  virtual std::string Hint() const { return ""; }
};

}  // namespace halyard
