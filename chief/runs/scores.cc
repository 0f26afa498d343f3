#include "chief/runs/scores.h"

#include "nn/metrics.h"

namespace halyard {

bool IsEvaluated(const proto::Progress& progress) {
  return progress.validation_score_size() > 0 && progress.validation_step() == progress.step();
}

Json NamedMetrics(const proto::Model& model, const std::string& prefix, absl::Span<const double> sums) {
  Score score(ScoreSize(model));
  score.Add(sums);
  Json metrics = Json::object();
  for (const auto& [name, value] : MetricsOf(model, score)) metrics[prefix + name] = value;
  return metrics;
}

Json MetricsAt(const proto::Model& model, const proto::Progress& progress) {
  Json metrics = progress.step() > 0 ? NamedMetrics(model, "", progress.epoch_score()) : Json::object();
  if (IsEvaluated(progress)) metrics.update(NamedMetrics(model, "val_", progress.validation_score()));
  return metrics;
}

std::string MonitorOf(const proto::Job& job) {
  return job.training().has_early_stopping() ? job.training().early_stopping().monitor() : "val_loss";
}

}  // namespace halyard
