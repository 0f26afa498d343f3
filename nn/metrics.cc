#include "nn/metrics.h"

#include <cmath>

#include "job/model_spec.h"

namespace halyard {
namespace {

// From each bucket's negatives and positives, by the trapezoid rule. As in Keras, it is 0 if a class is absent.
double AreaUnderRoc(std::span<const double> counts) {
  double negatives = 0, positives = 0, ordered_pairs = 0;
  for (size_t i = 0; i < counts.size(); i += 2) {
    ordered_pairs += counts[i + 1] * (negatives + counts[i] / 2);
    negatives += counts[i];
    positives += counts[i + 1];
  }
  return ordered_pairs > 0 ? ordered_pairs / (negatives * positives) : 0;
}

double ValueOf(const proto::Metric& metric, std::span<const double> sums, double examples) {
  if (metric.type() == proto::Metric::auc) return AreaUnderRoc(sums);
  const bool root = metric.type() == proto::Metric::rmse || metric.type() == proto::Metric::root_mean_squared_error;
  return root ? std::sqrt(sums[0] / examples) : sums[0] / examples;
}

}  // namespace

int SumCount(const proto::Metric& metric) {
  return metric.type() == proto::Metric::auc ? 2 * (metric.num_thresholds() - 1) : 1;
}

int ScoreSize(const proto::Model& model) {
  int size = Score().sums.size();
  for (const proto::Metric& metric : model.metrics()) size += SumCount(metric);
  return size;
}

std::vector<std::pair<std::string, double>> MetricsOf(const proto::Model& model, const Score& score) {
  const std::vector<std::string> names = TrainingMetricNames(model);
  std::vector<std::pair<std::string, double>> metrics = {{names[0], score.loss() / score.examples()}};
  // A score from a damaged or foreign checkpoint may be short.
  Score whole(ScoreSize(model));
  whole.Add(score.sums);
  std::span<const double> rest = std::span(whole.sums).subspan(Score().sums.size());
  for (const proto::Metric& metric : model.metrics()) {
    metrics.emplace_back(names[metrics.size()], ValueOf(metric, rest.first(SumCount(metric)), score.examples()));
    rest = rest.subspan(SumCount(metric));
  }
  return metrics;
}

}  // namespace halyard
