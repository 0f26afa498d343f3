// Losses and metrics of one example, compiled for both the CPU and the GPU. See row_math.h for teams.
#pragma once

#include "nn/activation_math.h"
#include "nn/ops/operands.h"

namespace halyard {

enum class LossKind : int {
  kSparseCrossEntropy,
  kCrossEntropy,
  kBinaryCrossEntropy,
  kSquaredError,
  kAbsoluteError,
  kHuber
};

enum class MetricKind : int { kTopClass, kTopK, kThreshold, kAbsoluteError, kSquaredError, kAuc };

struct Metric {
  MetricKind kind{};
  // Where its sums start in a Score. AUC has two for each bucket: the negatives in it, and then the positives.
  int first_sum = 0;
  // k, or AUC's buckets.
  int count = 0;
  float threshold = 0;
};

inline constexpr int kMostMetrics = 16;

struct Objective {
  LossKind kind{};
  // Of the model's output.
  int width = 0;
  float smoothing = 0;
  float delta = 0;
  int score_size = 0;
  int metric_count = 0;
  Metric metrics[kMostMetrics];

  HALYARD_PORTABLE bool IsSparse() const { return kind == LossKind::kSparseCrossEntropy; }
  HALYARD_PORTABLE bool IsCategorical() const { return IsSparse() || kind == LossKind::kCrossEntropy; }
  HALYARD_PORTABLE int label_width() const { return IsSparse() ? 1 : width; }
};

// One example's operands.
struct LossRow {
  // For cross-entropy, logits.
  const float* x;
  const float* label;
  // One for each class, or null.
  const float* class_weights;
  float gradient_scale;
  Faults* faults;
  // For cross-entropy, probabilities.
  float* predictions;
  float* dx;
  // The loss and then each metric's value, but for AUC, which is counted from the predictions.
  float* results;
};

// Which of AUC's sums a prediction counts in. The buckets lie between Keras's thresholds.
HALYARD_PORTABLE int AucSum(const Metric& auc, float prediction, float label) {
  const float scaled = ceilf(prediction * auc.count) - 1;
  const int bucket = !(scaled > 0) ? 0 : scaled < auc.count ? static_cast<int>(scaled) : auc.count - 1;
  return auc.first_sum + 2 * bucket + (label != 0);
}

// The class that the label names. A label that is no class is a fault, and stands for class 0.
template <typename Team>
HALYARD_PORTABLE int AnswerOf(const Team& team, const Objective& objective, const LossRow& row) {
  const int width = objective.width;
  const float first = row.label[0];
  if (objective.IsSparse()) {
    if (first >= 0 && first < width && first == floorf(first)) return static_cast<int>(first);
    row.faults->label = {first, width};
    return 0;
  }
  if (width == 1) return first > 0.5F;
  const int found = RowFind(team, row.label, width, RowMax(team, row.label, width));
  return found < width ? found : 0;
}

template <typename Team>
HALYARD_PORTABLE void CheckProbabilities(const Team& team, int width, const LossRow& row) {
  const float max = RowMax(team, row.label, width);
  float below = 0;
  HALYARD_REDUCTION(max : below)
  for (int i = team.first; i < width; i += team.stride) below = -row.label[i] > below ? -row.label[i] : below;
  below = team.Max(below);
  if (below > 0 || max > 1) row.faults->label = {below > 0 ? -below : max, 1};
}

template <typename Team>
HALYARD_PORTABLE float CategoricalLoss(const Team& team, const Objective& objective, const LossRow& row, int answer,
                                       float scale) {
  const int width = objective.width;
  const float* x = row.x;
  float *p = row.predictions, *dx = row.dx;
  const float max = RowMax(team, x, width);
  const float sum = RowExp(team, x, width, max, p);
  const float log_sum = logf(sum), inverse = 1 / sum;
  const float kept = 1 - objective.smoothing, spread = objective.smoothing / width;
  if (objective.IsSparse() && spread == 0) {
    HALYARD_SIMD
    for (int i = team.first; i < width; i += team.stride)
      dx[i] = ((p[i] *= inverse) - (i == answer ? 1.0F : 0.0F)) * scale;
    return log_sum - (x[answer] - max);
  }
  // The targets wait in dx.
  for (int i = team.first; i < width; i += team.stride) {
    dx[i] = (objective.IsSparse() ? OrZero(i == answer, 1) : row.label[i]) * kept + spread;
  }
  float mass = 0, loss = 0;
  HALYARD_REDUCTION(+ : mass, loss)
  for (int i = team.first; i < width; i += team.stride) {
    mass += dx[i];
    loss += dx[i] * (log_sum - (x[i] - max));
  }
  mass = team.Sum(mass);
  HALYARD_SIMD
  for (int i = team.first; i < width; i += team.stride) dx[i] = ((p[i] *= inverse) * mass - dx[i]) * scale;
  return team.Sum(loss);
}

// Of one output: returns its loss.
template <LossKind kKind>
HALYARD_PORTABLE float OutputLoss(const Objective& objective, float x, float label, float scale, float* prediction,
                                  float* dx) {
  if constexpr (kKind == LossKind::kBinaryCrossEntropy) {
    const float target = label * (1 - objective.smoothing) + objective.smoothing / 2;
    *prediction = Sigmoid(x);
    *dx = (*prediction - target) * scale;
    return Softplus(-fabsf(x)) + (x < 0 ? 0 : x) - x * target;
  } else {
    const float error = x - label;
    *prediction = x;
    if constexpr (kKind == LossKind::kSquaredError) {
      *dx = 2 * error * scale;
      return error * error;
    } else if constexpr (kKind == LossKind::kAbsoluteError) {
      *dx = OrZero(error > 0, scale) - OrZero(error < 0, scale);
      return fabsf(error);
    } else {
      const float floored = error < -objective.delta ? -objective.delta : error;
      const float clipped = floored > objective.delta ? objective.delta : floored;
      *dx = clipped * scale;
      return clipped * (error - clipped / 2);
    }
  }
}

template <LossKind kKind, typename Team>
HALYARD_PORTABLE float MeanLoss(const Team& team, const Objective& objective, const LossRow& row, float scale) {
  const int width = objective.width;
  const float *x = row.x, *label = row.label, each = scale / width;
  float *p = row.predictions, *dx = row.dx, loss = 0;
  HALYARD_REDUCTION(+ : loss)
  for (int i = team.first; i < width; i += team.stride)
    loss += OutputLoss<kKind>(objective, x[i], label[i], each, p + i, dx + i);
  return team.Sum(loss) / width;
}

template <typename Team>
HALYARD_PORTABLE float MetricValue(const Team& team, const Metric& metric, int width, const LossRow& row, int answer) {
  const float *x = row.x, *p = row.predictions, *label = row.label;
  if (metric.kind == MetricKind::kAuc) return 0;
  if (metric.kind == MetricKind::kTopClass) return RowFind(team, x, width, RowMax(team, x, width)) == answer;
  float sum = 0;
  if (metric.kind == MetricKind::kTopK) {
    HALYARD_REDUCTION(+ : sum)
    for (int i = team.first; i < width; i += team.stride) sum += OrZero(x[i] > x[answer], 1);
    return team.Sum(sum) < metric.count;
  }
  if (metric.kind == MetricKind::kThreshold) {
    HALYARD_REDUCTION(+ : sum)
    for (int i = team.first; i < width; i += team.stride)
      sum += OrZero(OrZero(p[i] > metric.threshold, 1) == label[i], 1);
    return team.Sum(sum) / width;
  }
  const bool squared = metric.kind == MetricKind::kSquaredError;
  HALYARD_REDUCTION(+ : sum)
  for (int i = team.first; i < width; i += team.stride) {
    const float error = fabsf(p[i] - label[i]);
    sum += squared ? error * error : error;
  }
  return team.Sum(sum) / width;
}

// Writes the row's predictions, gradient and results. Metrics are not weighted by class, as in Keras.
template <typename Team>
HALYARD_PORTABLE void ScoreRow(const Team& team, const Objective& objective, const LossRow& row) {
  const int answer = AnswerOf(team, objective, row);
  const float weight = row.class_weights != nullptr ? row.class_weights[answer] : 1;
  const float scale = weight * row.gradient_scale;
  if (objective.kind == LossKind::kCrossEntropy || objective.kind == LossKind::kBinaryCrossEntropy) {
    CheckProbabilities(team, objective.width, row);
  }
  float loss = 0;
  if (objective.IsCategorical()) {
    loss = CategoricalLoss(team, objective, row, answer, scale);
  } else if (objective.kind == LossKind::kBinaryCrossEntropy) {
    loss = MeanLoss<LossKind::kBinaryCrossEntropy>(team, objective, row, scale);
  } else if (objective.kind == LossKind::kSquaredError) {
    loss = MeanLoss<LossKind::kSquaredError>(team, objective, row, scale);
  } else if (objective.kind == LossKind::kAbsoluteError) {
    loss = MeanLoss<LossKind::kAbsoluteError>(team, objective, row, scale);
  } else {
    loss = MeanLoss<LossKind::kHuber>(team, objective, row, scale);
  }
  if (team.first == 0) row.results[0] = weight * loss;
  for (int i = 0; i < objective.metric_count; ++i) {
    const float value = MetricValue(team, objective.metrics[i], objective.width, row, answer);
    if (team.first == 0) row.results[1 + i] = value;
  }
}

}  // namespace halyard
