#include "data/encoders/label.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "base/text.h"
#include "data/encoders/encoder.h"
#include "data/encoders/vocabulary.h"
#include "data/unicode.h"
#include "job/data_spec.h"

namespace halyard {
namespace {

std::optional<double> NumberIn(absl::string_view text) {
  const ParsedNumber number = ParseNumber(text, {});
  return number.kind == ParsedNumber::kNumber ? std::optional(number.value) : std::nullopt;
}

// Numbers come first and by their value, so that a folder named 10 follows 9.
void SortClasses(Names& names) {
  std::vector<std::pair<double, std::string>> keyed;
  for (std::string& name : names) keyed.emplace_back(NumberIn(name).value_or(INFINITY), std::move(name));
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, names.begin(), [](auto& entry) { return std::move(entry.second); });
}

// Where several names share a number, the shortest stands for it.
Names NamesByNumber(const proto::Label& spec, int64_t count) {
  Names names(count);
  for (const auto& [name, number] : spec.classes()) {
    std::string& kept = names[number];
    if (kept.empty() || std::pair(name.size(), name) < std::pair(kept.size(), kept)) kept = name;
  }
  for (int64_t number = 0; number < count; ++number) {
    if (names[number].empty()) names[number] = absl::StrCat(number);
  }
  return names;
}

// "None" marks a missing number, but as a label it is more often a class.
ParsedNumber::Kind KindOf(const Field& cell) {
  return absl::EqualsIgnoreCase(cell.bytes, "none") ? ParsedNumber::kText : ParseNumber(cell.bytes, cell.style).kind;
}

bool IsWord(const Field& field) { return field.kind == Field::kCell && KindOf(field) == ParsedNumber::kText; }
bool IsMissing(const Field& field) { return field.kind == Field::kCell && KindOf(field) == ParsedNumber::kMissing; }

absl::Status MissingLabel(const Field& field) {
  if (field.bytes.empty()) return BadRecord("the label is missing");
  return BadRecord("the label is missing; if ", Quoted(field.bytes), " is a class, list it in data.label.classes");
}

}  // namespace

LabelEncoder::LabelEncoder(proto::Label spec) : spec_(std::move(spec)), columns_(ColumnsOf(spec_)) {}

absl::StatusOr<LabelEncoder> LabelEncoder::Restore(const proto::Preparation& preparation) {
  LabelEncoder encoder(preparation.label());
  encoder.settled_ = true;
  if (preparation.label_width() < 1 || preparation.label_width() > kMaxRecordBytes / sizeof(float)) {
    return BadInput("the saved width of the labels is wrong");
  }
  if (preparation.label().classes().empty()) {
    int number = 0;
    for (const std::string& name : preparation.class_names()) (*encoder.spec_.mutable_classes())[name] = number++;
  }
  (encoder.spec_.one_hot() ? encoder.class_count_ : encoder.values_) = preparation.label_width();
  RETURN_IF_ERROR(encoder.TakeClassesFromSpec());
  if (encoder.width() < preparation.label_width() || (encoder.has_names_ && encoder.values_ > 1)) {
    return BadInput("the saved width of the labels is wrong");
  }
  return encoder;
}

absl::Status LabelEncoder::Adapt(Fields first) {
  const Field& field = first[0];
  if (!spec_.classes().empty()) {
    settled_ = true;
    return TakeClassesFromSpec();
  }
  // A missing label cannot tell what the others are.
  if (field.bytes.empty() || IsMissing(field)) return InColumn(columns_[0], MissingLabel(field));
  has_names_ = spec_.has_column() && (field.kind == Field::kBytes || IsWord(field));
  range_.classes_were_found = has_names_;
  values_ = 0;
  for (const Field& each : first) values_ += WidthOf(each);
  if (spec_.one_hot() && values_ > 1)
    return BadInput("data.label.one_hot: the labels are rows of ", values_, " already");
  settled_ = !has_names_ && !spec_.one_hot();
  return absl::OkStatus();
}

absl::Status LabelEncoder::Encode(Fields fields, Where where, float* out) {
  if (!has_names_) return EncodeNumbers(fields, where, out);
  const absl::StatusOr<int32_t> number = ClassOf(fields[0], where);
  if (!number.ok()) return InColumn(columns_[0], number.status());
  WriteClass(*number, out);
  return absl::OkStatus();
}

absl::Status LabelEncoder::EncodeNumbers(Fields fields, Where where, float* out) {
  int64_t filled = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const int64_t width = i + 1 == fields.size() ? values_ - filled : WidthOf(fields[i]);
    if (width < 1 || filled + width > values_) return BadRecord("its labels are more than ", Count(values_, "number"));
    absl::Status status = ReadFloats(fields[i], width, out + filled);
    if (!status.ok() && spec_.has_column() && IsWord(fields[i])) {
      status = BadRecord(status.message(),
                         ", as the labels before it are; if they are classes, list them in data.label.classes");
    }
    if (status.ok() && std::any_of(out + filled, out + filled + width, [](float x) { return std::isnan(x); })) {
      status = BadRecord("the label is missing");
    }
    if (!status.ok()) return InColumn(columns_[i], status);
    filled += width;
  }
  const int64_t limit = settled_ ? class_count_ : kMaxClasses;
  if (spec_.one_hot() && (*out < 0 || *out >= limit || *out != std::floor(*out))) {
    return InColumn(columns_[0], BadRecord("the label is ", *out, ", not a class from 0 to ", limit - 1));
  }
  for (int64_t i = 0; i < values_; ++i) Track(out[i], where);
  if (spec_.one_hot()) WriteClass(static_cast<int64_t>(*out), out);
  return absl::OkStatus();
}

absl::StatusOr<int32_t> LabelEncoder::ClassOf(const Field& field, Where where) {
  ASSIGN_OR_RETURN(const absl::string_view text, TextOf(field, room_));
  if (const auto found = classes_.find(text); found != classes_.end()) return found->second;
  ASSIGN_OR_RETURN(const std::string name, CategorySpelling(text, field.style));
  if (const auto found = classes_.find(name); found != classes_.end()) return found->second;
  if (name.empty() || IsMissing(field)) return MissingLabel(field);
  if (!settled_) return AddClass(name, field, where);
  // The classes may only be names for labels that are their numbers already.
  const double number = names_include_numbers_ ? -1 : NumberIn(name).value_or(-1);
  if (number >= 0 && number < class_count_ && number == std::floor(number)) return static_cast<int32_t>(number);
  Names some;
  for (const auto& [known, unused] : classes_) {
    if (classes_.size() <= 20) some.push_back(Quoted(known));
  }
  std::ranges::sort(some);
  return BadRecord(Quoted(name), " is not one of the ", Grouped(classes_.size()), " classes", some.empty() ? "" : ": ",
                   absl::StrJoin(some, ", "));
}

absl::StatusOr<int32_t> LabelEncoder::AddClass(const std::string& name, const Field& field, Where where) {
  if (classes_.empty()) first_class_ = absl::StrCat(Quoted(name), " (", where(), ")");
  if (field.kind == Field::kCell && NumberIn(name)) {
    return BadInput("the label ", Quoted(name), " is a number, but the first is ", first_class_,
                    "; correct that, or list the classes in data.label.classes");
  }
  class_bytes_ += name.size();
  if (classes_.size() == kMaxClasses || class_bytes_ > kMaxRecordBytes) {
    return BadInput("there are too many different labels; at most ", Grouped(kMaxClasses), " can be classes");
  }
  return classes_.emplace(name, classes_.size()).first->second;
}

absl::Status LabelEncoder::TakeClassesFromSpec() {
  classes_.clear();
  for (const auto& [name, number] : spec_.classes()) {
    ASSIGN_OR_RETURN(const std::string spelling, CategorySpelling(name, {}));
    if (number < 0 || number >= kMaxClasses || classes_.emplace(spelling, number).first->second != number) {
      return BadInput("data.label.classes: ", Quoted(name), " has two numbers, or one that is out of range");
    }
    class_count_ = std::max<int64_t>(class_count_, number + 1);
    names_include_numbers_ |= NumberIn(spelling).has_value();
  }
  has_names_ = !classes_.empty();
  if (!has_names_) return absl::OkStatus();
  range_.highest = {static_cast<float>(class_count_ - 1),
                    "the class " + Quoted(NamesByNumber(spec_, class_count_).back())};
  return absl::OkStatus();
}

absl::Status LabelEncoder::Learn() {
  settled_ = true;
  if (!has_names_) {
    class_count_ = static_cast<int64_t>(range_.highest->value) + 1;
    return absl::OkStatus();
  }
  Names names;
  for (const auto& [name, draft] : classes_) names.push_back(name);
  SortClasses(names);
  revised_.resize(names.size());
  for (size_t number = 0; number < names.size(); ++number) {
    revised_[classes_[names[number]]] = (*spec_.mutable_classes())[names[number]] = number;
  }
  return TakeClassesFromSpec();
}

void LabelEncoder::Revise(const float* draft, float* out) const {
  if (revised_.empty() && (!spec_.one_hot() || has_names_)) {
    std::copy_n(draft, width(), out);
  } else {
    const auto number = static_cast<int64_t>(*draft);
    WriteClass(revised_.empty() ? number : revised_[number], out);
  }
}

void LabelEncoder::Save(proto::Preparation& preparation) const {
  *preparation.mutable_label() = spec_;
  if (range_.classes_were_found) preparation.mutable_label()->clear_classes();
  preparation.set_label_width(width());
  if (!has_names_) return;
  for (std::string& name : NamesByNumber(spec_, class_count_)) preparation.add_class_names(std::move(name));
}

void LabelEncoder::Track(float value, Where where) {
  if (value < 0 && !range_.negative) range_.negative = {value, where()};
  if (!range_.fractional && value != std::floor(value)) range_.fractional = {value, where()};
  if (!range_.highest || (value > std::ceil(range_.highest->value) && range_.highest->value <= 0x1p31F)) {
    range_.highest = {value, where()};
  }
}

void LabelEncoder::WriteClass(int64_t number, float* out) const {
  if (!settled_ || !spec_.one_hot()) {
    *out = static_cast<float>(number);
    return;
  }
  std::fill_n(out, class_count_, 0);
  out[number] = 1;
}

}  // namespace halyard
