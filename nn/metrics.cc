#include "nn/metrics.h"

namespace halyard {

int ScoreSize(const proto::Model&) { return 3; }

std::vector<std::pair<std::string, double>> MetricsOf(const proto::Model& model, const Score& score) {
  std::vector<std::pair<std::string, double>> metrics = {{"loss", score.loss() / score.examples()}};
  if (!model.metrics().empty()) metrics.emplace_back("accuracy", score.sums[2] / score.examples());
  return metrics;
}

}  // namespace halyard
