#include "nn/objective.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "job/model_spec.h"
#include "nn/metrics.h"

namespace halyard {
namespace {

LossKind KindOf(const proto::Loss& loss) {
  switch (loss.type()) {
    case proto::Loss::sparse_categorical_crossentropy:
      return LossKind::kSparseCrossEntropy;
    case proto::Loss::categorical_crossentropy:
      return LossKind::kCrossEntropy;
    case proto::Loss::binary_crossentropy:
      return LossKind::kBinaryCrossEntropy;
    case proto::Loss::mse:
      return LossKind::kSquaredError;
    case proto::Loss::mae:
      return LossKind::kAbsoluteError;
    case proto::Loss::huber:
      break;
  }
  return LossKind::kHuber;
}

absl::Status CheckShapes(const Objective& objective, const Value& output, int64_t label_width) {
  if (output.shape.size() != 1) {
    return BadInput("the model's output has shape ", ShapeText(output.shape),
                    ", but the loss needs one row for each example; add a flatten layer before the last dense one");
  }
  if (objective.IsCategorical() && objective.width == 1) {
    return BadInput(
        "it needs an output for each class, but the model has one; with one sigmoid use binary_crossentropy");
  }
  if (label_width == objective.label_width()) return absl::OkStatus();
  if (objective.IsSparse()) {
    return BadInput("it needs one class number for each example, but the labels have ", label_width,
                    " values each; use categorical_crossentropy");
  }
  return BadInput(
      "the model has ", Count(objective.width, "output"), ", but the labels have ", Count(label_width, "value"),
      " each",
      label_width == 1 ? "; for class numbers use sparse_categorical_crossentropy, or data.label.one_hot" : "");
}

// Cross-entropy is computed from logits, so a final softmax or sigmoid is looked through.
absl::StatusOr<TensorId> LossInput(const Graph& graph, const proto::Loss& loss, const Value& output) {
  if (!IsCrossEntropy(loss)) return output.id;
  const Op& last = *std::ranges::find_if(graph.ops, [&](const Op& op) { return op.out[0] == output.id; });
  const auto* activate = last.AsPortable<op::Activate>();
  const bool sigmoid = activate != nullptr && activate->function == Function::kSigmoid;
  const bool softmax = last.Is<op::Softmax>() && std::get<op::Softmax>(last.kind).width == output.shape[0];
  const bool binary = loss.type() == proto::Loss::binary_crossentropy;
  if (loss.from_logits()) {
    if (!softmax && !sigmoid) return output.id;
    return BadInput("from_logits is set, but the model ends in a ", softmax ? "softmax" : "sigmoid",
                    "; remove one of them");
  }
  if (binary ? sigmoid : softmax) return last.in[0];
  return BadInput(proto::Loss::Type_Name(loss.type()), " needs probabilities; end the model with a ",
                  binary ? "sigmoid" : "softmax", ", or set model.loss.from_logits=true");
}

absl::StatusOr<std::vector<float>> ClassWeights(const proto::Loss& loss, const Objective& objective) {
  if (loss.class_weight().empty()) return std::vector<float>();
  if (!objective.IsCategorical() && objective.width > 1) {
    return BadInput("with several binary outputs, an example has no one class to be weighted by");
  }
  std::vector<float> weights(std::max(objective.width, 2), 1);
  for (const auto& [name, weight] : loss.class_weight()) {
    size_t number = 0;
    if (!absl::SimpleAtoi(name, &number) || number >= weights.size()) {
      return BadInput("there is no class ", name, "; the model's classes are 0 to ", weights.size() - 1);
    }
    weights[number] = weight;
  }
  return weights;
}

absl::StatusOr<Metric> FitMetric(const proto::Metric& metric, const Objective& objective) {
  using proto::Metric;
  const bool binary = objective.width == 1;
  const auto needs = [&](bool class_numbers, MetricKind kind, int count = 0,
                         float threshold = 0) -> absl::StatusOr<halyard::Metric> {
    if (class_numbers && !objective.IsSparse())
      return BadInput("it needs the class numbers of sparse_categorical_crossentropy");
    if (!class_numbers && objective.IsSparse()) {
      return BadInput("it needs a label for each output, but these labels are class numbers",
                      kind == MetricKind::kTopClass || kind == MetricKind::kTopK ? "; put sparse_ before its name"
                      : objective.width == 2 ? "; for two classes use one sigmoid output and binary_crossentropy"
                                             : "");
    }
    if (binary && (kind == MetricKind::kTopClass || kind == MetricKind::kTopK)) {
      return BadInput("it needs an output for each class, but the model has one; use binary_accuracy");
    }
    return halyard::Metric{kind, 0, count, threshold};
  };
  switch (metric.type()) {
    case Metric::accuracy:
      return needs(objective.IsSparse(), binary ? MetricKind::kThreshold : MetricKind::kTopClass, 0, 0.5F);
    case Metric::binary_accuracy:
      return needs(false, MetricKind::kThreshold, 0, metric.threshold());
    case Metric::categorical_accuracy:
    case Metric::sparse_categorical_accuracy:
      return needs(metric.type() == Metric::sparse_categorical_accuracy, MetricKind::kTopClass);
    case Metric::top_k_categorical_accuracy:
    case Metric::sparse_top_k_categorical_accuracy:
      return needs(metric.type() == Metric::sparse_top_k_categorical_accuracy, MetricKind::kTopK, metric.k());
    case Metric::auc:
      return needs(false, MetricKind::kAuc, SumCount(metric) / 2);
    case Metric::mae:
    case Metric::mean_absolute_error:
      return needs(false, MetricKind::kAbsoluteError);
    case Metric::mse:
    case Metric::mean_squared_error:
    case Metric::rmse:
    case Metric::root_mean_squared_error:
      break;
  }
  return needs(false, MetricKind::kSquaredError);
}

absl::Status AddMetrics(const proto::Model& spec, Objective& objective) {
  if (spec.metrics_size() > kMostMetrics) return BadInput("model.metrics: there may be at most ", kMostMetrics);
  objective.score_size = Score().sums.size();
  for (const proto::Metric& given : spec.metrics()) {
    Metric& metric = objective.metrics[objective.metric_count++];
    ASSIGN_OR_RETURN(metric,
                     In("model.metrics: " + proto::Metric::Type_Name(given.type()), FitMetric(given, objective)));
    metric.first_sum = std::exchange(objective.score_size, objective.score_size + SumCount(given));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<float>> AddObjective(Builder& builder, const proto::Model& spec, const Value& output,
                                                int64_t label_width) {
  const proto::Loss& loss = spec.loss();
  Objective objective = {KindOf(loss), static_cast<int>(output.shape[0]), static_cast<float>(loss.label_smoothing()),
                         static_cast<float>(loss.delta())};
  RETURN_IF_ERROR(In("model.loss", CheckShapes(objective, output, label_width)));
  ASSIGN_OR_RETURN(const TensorId scored, In("model.loss", LossInput(builder.graph(), loss, output)));
  ASSIGN_OR_RETURN(std::vector<float> weights, In("model.loss.class_weight", ClassWeights(loss, objective)));
  RETURN_IF_ERROR(AddMetrics(spec, objective));
  const Value gradient = builder.Emit(op::Loss{objective}, {scored, builder.EmitPenalty()}, output.shape);
  // As in Keras, only training weights the classes.
  if (!builder.training()) return std::vector<float>();
  builder.Backpropagate(scored, gradient.id);
  return weights;
}

}  // namespace halyard
