#pragma once

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "data/columns.h"
#include "data/label_range.h"
#include "data/record.h"
#include "proto/data.pb.h"

namespace halyard {

// Turns a record's labels into floats, in the same steps as an InputEncoder. It is the last to see each record, so the
// records that it accepts are examples.
class LabelEncoder {
 public:
  using Where = absl::FunctionRef<std::string()>;

  explicit LabelEncoder(proto::Label spec);
  static absl::StatusOr<LabelEncoder> Restore(const proto::Preparation& preparation);

  absl::Status Adapt(Fields first);

  // Of what Encode writes now: a draft's width may differ from an example's.
  int64_t width() const { return settled_ && spec_.one_hot() ? class_count_ : values_; }

  absl::Status Encode(Fields fields, Where where, float* out);

  bool Learns() const { return !settled_; }
  // Classes come from every record read so far, held out or not.
  absl::Status Learn();
  void Revise(const float* draft, float* out) const;

  void Save(proto::Preparation& preparation) const;
  const LabelRange& range() const { return range_; }

 private:
  absl::Status EncodeNumbers(Fields fields, Where where, float* out);
  absl::StatusOr<int32_t> ClassOf(const Field& field, Where where);
  absl::StatusOr<int32_t> AddClass(const std::string& name, const Field& field, Where where);
  absl::Status TakeClassesFromSpec();
  void Track(float value, Where where);
  void WriteClass(int64_t number, float* out) const;

  proto::Label spec_;
  Names columns_;
  // How many numbers the columns hold together.
  int64_t values_ = 1;
  bool has_names_ = false;
  bool names_include_numbers_ = false;
  bool settled_ = false;
  int64_t class_count_ = 0;
  // Draft numbers, until it is settled.
  absl::flat_hash_map<std::string, int32_t> classes_;
  std::vector<int32_t> revised_;
  int64_t class_bytes_ = 0;
  std::string first_class_;
  LabelRange range_;
  std::string room_;
};

}  // namespace halyard
