#include "tools/prediction_columns.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "job/model_spec.h"
#include "tools/csv_output.h"

namespace halyard {
namespace {

void Softmax(std::span<float> values) {
  const float largest = *std::ranges::max_element(values);
  double sum = 0;
  for (float& value : values) sum += value = std::exp(value - largest);
  for (float& value : values) value /= sum;
}

// What the outputs stand for: classes, columns of labels, or else their places.
std::vector<std::string> OutputNames(const proto::Preparation& preparation, int count, bool are_classes) {
  std::vector<std::string> names;
  if (are_classes) names.assign(preparation.class_names().begin(), preparation.class_names().end());
  const auto& columns = preparation.label().columns();
  if (columns.size() == count) names.assign(columns.begin(), columns.end());
  while (names.size() < count) names.push_back(absl::StrCat(names.size()));
  names.resize(count);
  return names;
}

}  // namespace

absl::StatusOr<PredictionColumns> PredictionColumns::For(const proto::Loss& loss, const proto::Preparation& preparation,
                                                         int outputs, std::optional<int> top) {
  const bool binary = loss.type() == proto::Loss::binary_crossentropy;
  const bool picks_a_class = preparation.label().one_hot() || (IsCrossEntropy(loss) && (!binary || outputs == 1));
  const int count = picks_a_class && binary && outputs == 1 ? 2 : outputs;
  if (top && !picks_a_class) return BadInput("--top ranks classes, but this model does not pick one");
  if (top && (*top < 1 || *top > count)) return BadInput("--top takes a number from 1 to ", count);
  PredictionColumns columns;
  columns.needs_sigmoid_ = loss.from_logits() && binary;
  columns.needs_softmax_ = loss.from_logits() && !binary;
  columns.top_ = top;
  const std::string value = IsCrossEntropy(loss) ? "probability" : picks_a_class ? "score" : "prediction";
  if (picks_a_class) columns.names_ = {"prediction", value};
  for (int rank = 2; rank <= top.value_or(0); ++rank) {
    columns.names_.insert(columns.names_.end(), {absl::StrCat("prediction_", rank), absl::StrCat(value, "_", rank)});
  }
  for (const std::string& name : OutputNames(preparation, count, picks_a_class)) {
    if (picks_a_class) AppendTextCell(name, columns.classes_.emplace_back());
    if (!top) columns.names_.push_back(count == 1 && !picks_a_class ? value : absl::StrCat(value, "_", name));
  }
  columns.ranking_.resize(count);
  return columns;
}

void PredictionColumns::Append(std::span<float> outputs, std::string& row) {
  if (needs_softmax_) Softmax(outputs);
  if (needs_sigmoid_) std::ranges::transform(outputs, outputs.begin(), [](float x) { return 1 / (1 + std::exp(-x)); });
  if (classes_.empty()) {
    for (const float value : outputs) AppendNumberCell(value, row);
  } else if (outputs.size() < classes_.size()) {
    AppendClasses(std::array{1 - outputs[0], outputs[0]}, row);
  } else {
    AppendClasses(outputs, row);
  }
}

void PredictionColumns::AppendClasses(std::span<const float> probabilities, std::string& row) {
  const auto ranked_end = ranking_.begin() + top_.value_or(1);
  std::iota(ranking_.begin(), ranking_.end(), 0);
  std::ranges::partial_sort(ranking_, ranked_end, {}, [&](int i) { return std::pair(-probabilities[i], i); });
  for (auto best = ranking_.begin(); best != ranked_end; ++best) {
    row += classes_[*best];
    AppendNumberCell(probabilities[*best], row);
  }
  if (top_) return;
  for (const float probability : probabilities) AppendNumberCell(probability, row);
}

}  // namespace halyard
