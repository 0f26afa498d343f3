#include "storage/row.h"

#include <endian.h>

#include <algorithm>
#include <cstring>

namespace halyard {
namespace {

absl::Status Damaged() { return Failure("a table's row is damaged"); }

template <typename T>
void Append(T value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// `bytes` must be long enough.
template <typename T>
T Take(absl::string_view& bytes) {
  T value;
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

struct PackedHead {
  RowId id;
  int64_t step;
  int32_t sightings;
  uint32_t bytes;
};

class MergingCursor : public RowCursor {
 public:
  explicit MergingCursor(RowCursors cursors) : cursors_(std::move(cursors)), rows_(cursors_.size()) {
    for (size_t i = 0; i < cursors_.size(); ++i) spent_.push_back(i);
  }

  absl::StatusOr<bool> Next(Row& row) override {
    const auto after = [&](int a, int b) {
      const auto order = rows_[a].id <=> rows_[b].id;
      return std::is_eq(order) ? a < b : std::is_gt(order);
    };
    for (const int source : spent_) {
      ASSIGN_OR_RETURN(const bool more, cursors_[source]->Next(rows_[source]));
      if (!more) continue;
      heap_.push_back(source);
      std::ranges::push_heap(heap_, after);
    }
    spent_.clear();
    if (heap_.empty()) return false;
    row = rows_[heap_.front()];
    while (!heap_.empty() && rows_[heap_.front()].id == row.id) {
      std::ranges::pop_heap(heap_, after);
      spent_.push_back(heap_.back());
      heap_.pop_back();
    }
    return true;
  }

 private:
  RowCursors cursors_;
  std::vector<Row> rows_;
  // The cursors that have a row to offer, and those whose row has been used.
  std::vector<int> heap_;
  std::vector<int> spent_;
};

class FilteringCursor : public RowCursor {
 public:
  FilteringCursor(std::unique_ptr<RowCursor> cursor, std::function<bool(const Row&)> wanted)
      : cursor_(std::move(cursor)), wanted_(std::move(wanted)) {}

  absl::StatusOr<bool> Next(Row& row) override {
    while (true) {
      absl::StatusOr<bool> more = cursor_->Next(row);
      if (!more.ok() || !*more || wanted_(row)) return more;
    }
  }

 private:
  std::unique_ptr<RowCursor> cursor_;
  std::function<bool(const Row&)> wanted_;
};

class UnpackingCursor : public RowCursor {
 public:
  explicit UnpackingCursor(std::function<absl::StatusOr<std::string>()> next_packed)
      : next_packed_(std::move(next_packed)) {}

  absl::StatusOr<bool> Next(Row& row) override {
    if (rest_.empty()) {
      ASSIGN_OR_RETURN(piece_, next_packed_());
      rest_ = piece_;
      if (rest_.empty()) return false;
    }
    RETURN_IF_ERROR(UnpackRow(rest_, row));
    return true;
  }

 private:
  std::function<absl::StatusOr<std::string>()> next_packed_;
  std::string piece_;
  absl::string_view rest_;
};

}  // namespace

StoredKey::StoredKey(const RowId& id) {
  const uint16_t table = htobe16(id.table);
  const uint32_t key[] = {htobe32(id.key.high), htobe32(id.key.low), htobe32(id.key.tag)};
  std::memcpy(bytes_.data(), &table, sizeof table);
  std::memcpy(bytes_.data() + sizeof table, key, sizeof key);
}

void AppendStoredValue(const Row& row, std::string& out) {
  Append(row.step, out);
  out.append(row.values.data(), row.values.size());
  if (!row.admitted()) Append<uint16_t>(row.sightings, out);
}

absl::Status ParseStored(absl::string_view key, absl::string_view value, Row& row) {
  if (key.size() != StoredKey::kBytes || value.size() < sizeof row.step + sizeof(uint16_t)) return Damaged();
  row.id.table = be16toh(Take<uint16_t>(key));
  for (uint32_t* part : {&row.id.key.high, &row.id.key.low, &row.id.key.tag}) *part = be32toh(Take<uint32_t>(key));
  row.step = Take<int64_t>(value);
  row.sightings = value.size() == sizeof(uint16_t) ? Take<uint16_t>(value) : 0;
  row.values = value;
  return absl::OkStatus();
}

void PackRow(const Row& row, std::string& out) {
  Append(PackedHead{row.id, row.step, row.sightings, static_cast<uint32_t>(row.values.size())}, out);
  out.append(row.values.data(), row.values.size());
}

absl::Status UnpackRow(absl::string_view& packed, Row& row) {
  if (packed.size() < sizeof(PackedHead)) return Damaged();
  const auto head = Take<PackedHead>(packed);
  if (packed.size() < head.bytes) return Damaged();
  row = {head.id, head.step, head.sightings, packed.substr(0, head.bytes)};
  packed.remove_prefix(head.bytes);
  return absl::OkStatus();
}

absl::Status RowCursor::ForEach(const std::function<absl::Status(const Row&)>& visit) {
  for (Row row;;) {
    ASSIGN_OR_RETURN(const bool more, Next(row));
    if (!more) return absl::OkStatus();
    RETURN_IF_ERROR(visit(row));
  }
}

absl::StatusOr<std::string> RowCursor::NextPacked() {
  std::string packed;
  for (Row row; !ended_ && packed.size() < kPackedRowsBytes;) {
    ASSIGN_OR_RETURN(const bool more, Next(row));
    ended_ = !more;
    if (more) PackRow(row, packed);
  }
  return packed;
}

std::unique_ptr<RowCursor> Merged(RowCursors cursors) {
  return cursors.size() == 1 ? std::move(cursors[0]) : std::make_unique<MergingCursor>(std::move(cursors));
}

std::unique_ptr<RowCursor> Filtered(std::unique_ptr<RowCursor> cursor, std::function<bool(const Row&)> wanted) {
  return std::make_unique<FilteringCursor>(std::move(cursor), std::move(wanted));
}

std::unique_ptr<RowCursor> Unpacked(std::function<absl::StatusOr<std::string>()> next_packed) {
  return std::make_unique<UnpackingCursor>(std::move(next_packed));
}

}  // namespace halyard
