#include "data/preprocessor.h"

#include <algorithm>

#include "base/portable.h"
#include "base/text.h"
#include "job/data_spec.h"

namespace halyard {
namespace {

std::unique_ptr<InputEncoder> NewEncoder(proto::PreparedInput prepared) {
  switch (prepared.spec().kind_case()) {
    case proto::InputSpec::kNumeric:
      return NewNumericEncoder(std::move(prepared));
    case proto::InputSpec::kCategorical:
      return NewCategoricalEncoder(std::move(prepared));
    case proto::InputSpec::kIds:
      return NewIdsEncoder(std::move(prepared));
    case proto::InputSpec::kText:
      return NewTextEncoder(std::move(prepared));
    case proto::InputSpec::kImage:
      return NewImageEncoder(std::move(prepared));
    default:
      return NewArrayEncoder(std::move(prepared));
  }
}

Names Joined(Names first, const Names& second) {
  first.append_range(second);
  return first;
}

absl::Status Expand(google::protobuf::RepeatedPtrField<std::string>& names, const Names& available, Names& taken) {
  ASSIGN_OR_RETURN(const Names expanded, ExpandPatterns({names.begin(), names.end()}, available, taken));
  names.Assign(expanded.begin(), expanded.end());
  return absl::OkStatus();
}

}  // namespace

Preprocessor::Preprocessor(const proto::Data& data)
    : specs_(data.inputs().begin(), data.inputs().end()), label_spec_(data.label()) {}

absl::StatusOr<Preprocessor> Preprocessor::Restore(const proto::Preparation& preparation, bool with_labels) {
  if (preparation.inputs().empty()) return BadInput("it does not say how its data was prepared");
  Preprocessor restored;
  for (const proto::PreparedInput& input : preparation.inputs()) {
    restored.AddInput(input);
    const Part& part = restored.parts_.back();
    if (!input.has_spec() || std::ranges::any_of(input.shape(), [](int64_t size) { return size < 1; })) {
      return BadInput("what it says of how its data was prepared is damaged");
    }
    RETURN_IF_ERROR(In(part.Name(), part.encoder->Restore()));
  }
  restored.label_spec_ = preparation.label();
  restored.with_labels_ = with_labels;
  ASSIGN_OR_RETURN(restored.label_, LabelEncoder::Restore(preparation));
  restored.adapted_ = true;
  RETURN_IF_ERROR(restored.LayOut());
  return restored;
}

ColumnHints Preprocessor::HintsFor(const Names& declared) const {
  ColumnHints hints = {.needed = input_columns_, .declared = declared};
  for (const proto::InputSpec& spec : specs_) hints.needed = Joined(std::move(hints.needed), ColumnsOf(spec));
  if (with_labels_) {
    hints.needed = Joined(std::move(hints.needed), ColumnsOf(label_spec_));
  } else {
    hints.optional = ColumnsOf(label_spec_);
  }
  std::erase_if(hints.needed, IsPattern);
  return hints;
}

absl::StatusOr<Names> Preprocessor::ChooseColumns(const Names& available) {
  if (!specs_.empty()) RETURN_IF_ERROR(ExpandSpecs(available));
  return with_labels_ ? Joined(input_columns_, ColumnsOf(label_spec_)) : input_columns_;
}

absl::Status Preprocessor::ExpandSpecs(const Names& available) {
  Names taken = HintsFor({}).needed;
  RETURN_IF_ERROR(Expand(*label_spec_.mutable_columns(), available, taken));
  label_.emplace(label_spec_);
  for (proto::InputSpec& spec : std::exchange(specs_, {})) {
    if (spec.has_numeric()) RETURN_IF_ERROR(Expand(*spec.mutable_numeric()->mutable_columns(), available, taken));
    if (spec.has_categorical())
      RETURN_IF_ERROR(Expand(*spec.mutable_categorical()->mutable_columns(), available, taken));
    if (spec.has_ids()) RETURN_IF_ERROR(Expand(*spec.mutable_ids()->mutable_columns(), available, taken));
    proto::PreparedInput prepared;
    *prepared.mutable_spec() = std::move(spec);
    AddInput(std::move(prepared));
  }
  return absl::OkStatus();
}

void Preprocessor::AddInput(proto::PreparedInput prepared) {
  const Names columns = ColumnsOf(prepared.spec());
  Part& part = parts_.emplace_back(Part{NewEncoder(std::move(prepared)), input_columns_.size(), columns.size()});
  part.is_slow = part.encoder->IsSlow();
  has_slow_inputs_ |= part.is_slow;
  input_columns_ = Joined(std::move(input_columns_), columns);
}

absl::Status Preprocessor::Adapt(Fields first) {
  for (Part& part : parts_) {
    const absl::Status status = part.encoder->Adapt(part.Of(first));
    RETURN_IF_ERROR(IsBadRecord(status) ? status : In(part.Name(), status));
  }
  RETURN_IF_ERROR(label_->Adapt(first.subspan(input_columns_.size())));
  for (const Part& part : parts_) {
    if (part.encoder->Learns()) learners_.push_back(&part);
  }
  adapted_ = true;
  return LayOut();
}

absl::Status Preprocessor::LayOut() {
  form_ = {.label_width = label_->width()};
  int64_t alignment = 1;
  for (Part& part : parts_) {
    const proto::PreparedInput& prepared = part.encoder->prepared();
    const ElementType type = part.encoder->type();
    part.offset = RoundUp(form_.row_bytes, ElementAlignment(type));
    form_.inputs.push_back({prepared.spec().name(), Shape(prepared.shape().begin(), prepared.shape().end()), type,
                            part.offset, part.encoder->id_count()});
    form_.row_bytes = part.offset + form_.inputs.back().bytes();
    alignment = std::max(alignment, ElementAlignment(type));
  }
  form_.row_bytes = RoundUp(form_.row_bytes, alignment);
  if (form_.row_bytes + form_.label_width * sizeof(float) <= kMaxRecordBytes) return absl::OkStatus();
  return BadInput("an example is over the limit of ", ByteSize(kMaxRecordBytes));
}

absl::Status Preprocessor::EncodeSlowInputs(Fields fields, char* row) const {
  for (const Part& part : parts_) {
    if (part.is_slow) RETURN_IF_ERROR(part.encoder->Encode(part.Of(fields), row + part.offset));
  }
  return absl::OkStatus();
}

absl::Status Preprocessor::Encode(Fields fields, LabelEncoder::Where where, char* row, float* labels) {
  for (const Part& part : parts_) {
    if (!part.is_slow) RETURN_IF_ERROR(part.encoder->Encode(part.Of(fields), row + part.offset));
  }
  return with_labels_ ? label_->Encode(fields.subspan(input_columns_.size()), where, labels) : absl::OkStatus();
}

bool Preprocessor::Learns() const { return Observes() || label_->Learns(); }

void Preprocessor::Observe(const char* draft) {
  for (const Part* part : learners_) part->encoder->Observe(draft + part->offset);
}

absl::Status Preprocessor::Learn() {
  for (const Part* part : learners_) {
    RETURN_IF_ERROR(In(part->Name(), part->encoder->Learn()));
    RETURN_IF_ERROR(In(part->Name(), part->encoder->Restore()));
  }
  if (label_->Learns()) RETURN_IF_ERROR(label_->Learn());
  return LayOut();
}

void Preprocessor::Revise(char* draft, const float* draft_labels, float* labels) const {
  for (const Part* part : learners_) part->encoder->Revise(draft + part->offset);
  label_->Revise(draft_labels, labels);
}

proto::Preparation Preprocessor::Save() const {
  proto::Preparation preparation;
  for (const Part& part : parts_) *preparation.add_inputs() = part.encoder->prepared();
  label_->Save(preparation);
  return preparation;
}

std::vector<std::string> Preprocessor::Notes() const {
  Names notes;
  for (const Part& part : parts_) notes = Joined(std::move(notes), part.encoder->Notes());
  return notes;
}

}  // namespace halyard
