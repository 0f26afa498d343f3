#include "base/text.h"
#include "data/encoders/encoder.h"
#include "data/encoders/vocabulary.h"
#include "data/unicode.h"

namespace halyard {
namespace {

class CategoricalEncoder : public InputEncoder {
 public:
  explicit CategoricalEncoder(proto::PreparedInput prepared)
      : InputEncoder(std::move(prepared)), columns_(spec_.columns_size(), {Vocabulary(spec_.hash_buckets())}) {}

  absl::Status Adapt(Fields first) override {
    set_shape({std::ssize(first)});
    if (Learns() || id_count_ > 0) return absl::OkStatus();
    Vocabulary::Values given;
    for (const std::string& value : spec_.vocabulary()) {
      ASSIGN_OR_RETURN(*given.Add(), CategorySpelling(value, {}));
    }
    for (size_t i = 0; i < columns_.size(); ++i) *prepared_.add_columns()->mutable_vocabulary() = given;
    return Restore();
  }

  ElementType type() const override { return ElementType::kInt32; }
  int64_t id_count() const override { return id_count_; }

  absl::Status Encode(Fields fields, char* out) override {
    auto* ids = reinterpret_cast<int32_t*>(out);
    for (size_t i = 0; i < columns_.size(); ++i) {
      const bool is_text = fields[i].kind != Field::kNumbers && fields[i].count == 1;
      int32_t id = is_text ? columns_[i].vocabulary.Find(fields[i].bytes) : 0;
      if (id == 0) {
        const absl::StatusOr<int32_t> respelt = IdOfAnySpelling(fields[i], columns_[i]);
        if (!respelt.ok()) return InColumn(spec_.columns(i), respelt.status());
        id = *respelt;
      }
      ids[i] = columns_[i].first_id + id;
    }
    return absl::OkStatus();
  }

  bool Learns() const override { return !spec_.has_hash_buckets() && spec_.vocabulary().empty(); }

  void Observe(const char* draft) override {
    const auto* ids = reinterpret_cast<const int32_t*>(draft);
    for (Column& column : columns_) column.vocabulary.Observe(*ids++);
  }

  absl::Status Learn() override {
    for (const Column& column : columns_) {
      *prepared_.add_columns()->mutable_vocabulary() = column.vocabulary.Learn(
          spec_.has_max_values() ? spec_.max_values() : INT32_MAX, std::max(spec_.min_count(), 1));
    }
    return absl::OkStatus();
  }

  absl::Status Restore() override {
    RETURN_IF_ERROR(Require(prepared_.columns_size() == columns_.size() && shape() == Shape{std::ssize(columns_)}));
    for (size_t i = 0; i < columns_.size(); ++i) {
      RETURN_IF_ERROR(columns_[i].vocabulary.Restore(prepared_.columns(i).vocabulary()));
      columns_[i].first_id = id_count_;
      id_count_ += columns_[i].vocabulary.id_count();
      if (id_count_ > kMaxElements)
        return BadInput("its columns have more than ", Grouped(kMaxElements), " ids in all");
    }
    return absl::OkStatus();
  }

  void Revise(char* draft) const override {
    auto* id = reinterpret_cast<int32_t*>(draft);
    for (const Column& column : columns_) {
      *id = column.first_id + column.vocabulary.Revised(*id);
      ++id;
    }
  }

  std::vector<std::string> Notes() const override {
    std::vector<std::string> notes;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].unknown == 0) continue;
      notes.push_back(absl::StrCat("column ", Quoted(spec_.columns(i)), " has ", Count(columns_[i].unknown, "value"),
                                   " outside its vocabulary, such as ", columns_[i].first_unknown));
    }
    return notes;
  }

 private:
  struct Column {
    Vocabulary vocabulary;
    int32_t first_id = 0;
    int64_t unknown = 0;
    std::string first_unknown;
  };

  absl::StatusOr<int32_t> IdOfAnySpelling(const Field& field, Column& column) {
    ASSIGN_OR_RETURN(const absl::string_view text, TextOf(field, room_));
    ASSIGN_OR_RETURN(const std::string spelling, CategorySpelling(text, field.style));
    ASSIGN_OR_RETURN(const int32_t id, column.vocabulary.IdOf(spelling));
    if (id == 0 && !spec_.has_hash_buckets() && column.unknown++ == 0) column.first_unknown = Quoted(spelling);
    return id;
  }

  const proto::CategoricalInput& spec_ = prepared_.spec().categorical();
  std::vector<Column> columns_;
  // 0 until restored.
  int64_t id_count_ = 0;
  std::string room_;
};

}  // namespace

std::unique_ptr<InputEncoder> NewCategoricalEncoder(proto::PreparedInput prepared) {
  return std::make_unique<CategoricalEncoder>(std::move(prepared));
}

}  // namespace halyard
