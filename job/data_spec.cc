#include "job/data_spec.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"

namespace halyard {
namespace {

constexpr int kDefaultMaxTokens = 20'000;

template <typename Names>
absl::Status CheckDistinct(const Names& names) {
  std::set<absl::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) return BadInput("\"", name, "\" is listed twice");
  }
  return absl::OkStatus();
}

absl::Status CheckNumeric(const proto::NumericInput& numeric) {
  if (numeric.has_fill_value() && numeric.missing() != proto::NumericInput::constant) {
    return BadInput(R"(fill_value needs "missing": "constant")");
  }
  return numeric.log1p() && numeric.fill_value() <= -1 ? BadInput("log1p needs a fill_value above -1")
                                                       : absl::OkStatus();
}

absl::Status CheckCategorical(const proto::CategoricalInput& categorical) {
  const bool counts = categorical.has_max_values() || categorical.has_min_count();
  if (counts + !categorical.vocabulary().empty() + categorical.has_hash_buckets() > 1) {
    return BadInput("give only one of hash_buckets, vocabulary, and max_values or min_count");
  }
  return In("vocabulary", CheckDistinct(categorical.vocabulary()));
}

absl::Status CheckIds(const proto::IdsInput& ids) {
  if (ids.has_separator() && !ids.has_length()) return BadInput("separator needs a length: the most ids in one column");
  return ids.has_separator() && ids.separator().empty() ? BadInput("separator is empty") : absl::OkStatus();
}

absl::Status CompleteText(proto::TextInput& text) {
  if (!text.has_hash_buckets()) {
    if (!text.has_max_tokens()) text.set_max_tokens(kDefaultMaxTokens);
  } else if (text.has_max_tokens() || text.has_min_count()) {
    return BadInput("hash_buckets takes the place of max_tokens and min_count");
  }
  return absl::OkStatus();
}

absl::Status CheckImage(const proto::ImageInput& image) {
  if (image.channels() == 2) return BadInput("channels is 1 for grey or 3 for colour");
  return image.has_fit() && image.size().empty() ? BadInput("fit needs a size") : absl::OkStatus();
}

absl::Status CompleteInput(proto::InputSpec& input) {
  RETURN_IF_ERROR(CheckDistinct(ColumnsOf(input)));
  if (input.has_numeric()) return CheckNumeric(input.numeric());
  if (input.has_categorical()) return CheckCategorical(input.categorical());
  if (input.has_ids()) return CheckIds(input.ids());
  if (input.has_text()) return CompleteText(*input.mutable_text());
  return input.has_image() ? CheckImage(input.image()) : absl::OkStatus();
}

absl::Status CompleteInputs(proto::Data& data) {
  if (data.inputs().empty()) {
    if (NamesItsColumns(data.train())) {
      return BadInput(
          R"(data.inputs is missing; say which columns the model sees, as in [{"numeric": {"columns": ["*"]}}])");
    }
    if (data.train().has_images()) {
      data.add_inputs()->mutable_image();
    } else {
      data.add_inputs()->mutable_array();
    }
  }
  std::set<std::string> names;
  for (proto::InputSpec& input : *data.mutable_inputs()) {
    if (!input.has_name() && data.inputs_size() > 1) return BadInput("data.inputs: each of several needs a name");
    if (!input.has_name()) input.set_name("input");
    const std::string& name = input.name();
    if (absl::StrContains(name, '.') || std::ranges::all_of(name, absl::ascii_isdigit)) {
      return BadInput("data.inputs: \"", name, "\" cannot name an input; use no full stop, and not digits alone");
    }
    if (!names.insert(name).second) return BadInput("data.inputs: two are named \"", name, "\"");
    RETURN_IF_ERROR(In("data.inputs." + name, CompleteInput(input)));
    if (data.label().has_column() && std::ranges::contains(ColumnsOf(input), data.label().column())) {
      return BadInput("data.inputs.", name, ": \"", data.label().column(),
                      "\" is the label, which the model must not see");
    }
  }
  return absl::OkStatus();
}

absl::Status CompleteLabel(proto::Label& label) {
  if (!label.columns().empty()) {
    if (label.has_column()) return BadInput("has both column and columns; give one");
    if (!label.classes().empty() || label.one_hot()) return BadInput("classes and one_hot need a single column");
    return CheckDistinct(label.columns());
  }
  if (!label.has_column()) label.set_column("label");
  for (const auto& [name, number] : label.classes()) {
    if (name.empty()) return BadInput("a class has no name");
    if (number >= 0 && number < kMaxClasses) continue;
    return BadInput("the class \"", name, "\" needs a number from 0 to ", Grouped(kMaxClasses - 1));
  }
  return absl::OkStatus();
}

absl::Status CheckAugment(const proto::Augment& augment) {
  if (!augment.has_resize() && !augment.has_pad_and_crop() && !augment.has_flip()) {
    return BadInput("needs resize, pad_and_crop or flip");
  }
  return augment.resize().min() > augment.resize().max() ? BadInput("resize has a min above its max")
                                                         : absl::OkStatus();
}

bool CanDelimit(absl::string_view text) {
  return text.size() == 1 && absl::ascii_isascii(text[0]) && !absl::ascii_isalnum(text[0]) &&
         !absl::StrContains("\"\r\n", text[0]);
}

absl::Status CheckSources(const proto::Data& data) {
  RETURN_IF_ERROR(CheckSource(data.train(), "data.train"));
  RETURN_IF_ERROR(CheckSource(data.validation(), "data.validation"));
  RETURN_IF_ERROR(CheckSource(data.test(), "data.test"));
  if (data.has_validation() && data.has_validation_split()) {
    return BadInput("data: has both validation and validation_split; give one");
  }
  if (data.validation_split().has_seed() && data.validation_split().rows() == proto::ValidationSplit::last) {
    return BadInput("data.validation_split.seed: only random rows take it");
  }
  if (!data.columns().empty() && !NamesItsColumns(data.train()) && !NamesItsColumns(data.validation()) &&
      !NamesItsColumns(data.test())) {
    return BadInput("data.columns: only tables and TFRecords take it");
  }
  return In("data.columns", CheckDistinct(data.columns()));
}

}  // namespace

absl::Status CompleteData(proto::Job& job) {
  proto::Data& data = *job.mutable_data();
  RETURN_IF_ERROR(CheckSources(data));
  RETURN_IF_ERROR(In("data.label", CompleteLabel(*data.mutable_label())));
  RETURN_IF_ERROR(CompleteInputs(data));
  if (data.has_augment()) RETURN_IF_ERROR(In("data.augment", CheckAugment(data.augment())));
  if (data.has_shuffle_window_bytes() && !data.shuffle()) {
    return BadInput("data.shuffle_window_bytes: the data is not shuffled");
  }
  if (job.evaluation().has_every_steps() && !HasValidation(data)) {
    return BadInput("evaluation.every_steps: there is no data.validation to evaluate on");
  }
  return absl::OkStatus();
}

absl::Status CheckSource(const proto::Source& source, absl::string_view path) {
  const proto::TableSource& table = source.has_tsv() ? source.tsv() : source.csv();
  if (table.has_delimiter() && !CanDelimit(table.delimiter())) {
    return BadInput(path,
                    R"(: a delimiter is one ASCII character, such as ";" or "\t", and no letter, digit or quote)");
  }
  if (table.has_decimal() && table.decimal() != "." && table.decimal() != ",") {
    return BadInput(path, R"(: decimal is "." or ",")");
  }
  return absl::OkStatus();
}

bool HasValidation(const proto::Data& data) { return data.has_validation() || data.has_validation_split(); }

bool NamesItsColumns(const proto::Source& source) {
  return source.has_csv() || source.has_tsv() || source.has_tfrecord();
}

std::vector<std::string> ColumnsOf(const proto::InputSpec& input) {
  if (input.has_text()) return {input.text().column()};
  if (input.has_image()) return {input.image().column()};
  if (input.has_array()) return {input.array().column()};
  const auto& columns = input.has_numeric() ? input.numeric().columns()
                        : input.has_ids()   ? input.ids().columns()
                                            : input.categorical().columns();
  return {columns.begin(), columns.end()};
}

std::vector<std::string> ColumnsOf(const proto::Label& label) {
  if (label.columns().empty()) return {label.column()};
  return {label.columns().begin(), label.columns().end()};
}

}  // namespace halyard
