// What a graph ends in: the loss and metrics, or the model's outputs.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {
namespace {

// Of one column of the rows' results.
double SumResults(const float* results, int64_t rows, int64_t stride) {
  double sum = 0;
  for (int64_t row = 0; row < rows; ++row) sum += results[row * stride];
  return sum;
}

}  // namespace

void Compiler::Add(const op::Loss& loss, const Op& op) {
  const int64_t width = loss.width, label_width = loss.label_width(), stride = 1 + loss.metric_count;
  const float* labels = examples_.labels;
  const Place x = Plain(op.in[0]), penalty = Plain(op.in[1]), dx = New(op.out[0]);
  const Place predictions = NewFloats(rows_ * width), results = NewFloats(rows_ * stride);
  steps_.AddLoop({x, dx, predictions, results}, rows_, rows_ * width,
                 [=, weights = graph_.class_weights](const Frame& frame, int64_t begin, int64_t end) {
                   const Batch& batch = frame.batch;
                   const int64_t filled = std::clamp<int64_t>(batch.examples.size(), begin, end);
                   Faults faults;
                   LossRow row = {frame[x] + begin * width,
                                  nullptr,
                                  weights.empty() ? nullptr : weights.data(),
                                  batch.gradient_scale,
                                  &faults,
                                  frame[predictions] + begin * width,
                                  frame[dx] + begin * width,
                                  frame[results] + begin * stride};
                   for (int64_t i = begin; i < filled; ++i) {
                     constexpr int64_t kRowsAhead = 8;
                     __builtin_prefetch(labels + batch.examples[std::min(i + kRowsAhead, filled - 1)] * label_width);
                     row.label = labels + batch.examples[i] * label_width;
                     Loss(loss, row);
                     row.x += width, row.predictions += width, row.dx += width, row.results += stride;
                   }
                   std::fill_n(row.dx, (end - filled) * width, 0.0F);
                   if (faults.Any()) frame.Fail(CheckFaults(faults));
                 });
  steps_.Add({predictions, results, penalty}, [=](Frame& frame) {
    Score& score = frame.score;
    if (score.sums.size() < loss.score_size) score.sums.resize(loss.score_size);
    const int64_t rows = frame.batch.examples.size();
    const double each = penalty.exists() ? SumResults(frame[penalty], kPenaltyParts, 1) : 0;
    score.examples() += rows;
    score.loss() += static_cast<float>(SumResults(frame[results], rows, stride) + rows * each);
    for (int i = 0; i < loss.metric_count; ++i) {
      const Metric& metric = loss.metrics[i];
      if (metric.kind != MetricKind::kAuc) {
        score.sums[metric.first_sum] += static_cast<float>(SumResults(frame[results] + 1 + i, rows, stride));
        continue;
      }
      const float* prediction = frame[predictions];
      for (const uint32_t example : frame.batch.examples) {
        for (const float label : std::span(labels + example * width, width))
          ++score.sums[AucSum(metric, *prediction++, label)];
      }
    }
  });
}

void Compiler::Add(const op::Output&, const Op& op) {
  steps_.Add({Plain(op.in[0])}, [x = Plain(op.in[0]), width = WidthOf(op.in[0])](const Frame& frame) {
    std::copy_n(frame[x], frame.batch.examples.size() * width, frame.batch.outputs);
  });
}

}  // namespace halyard::cpu
