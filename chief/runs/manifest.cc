#include "chief/runs/manifest.h"

#include "chief/runs/scores.h"
#include "optim/optimizer.h"

namespace halyard {

proto::Manifest ManifestOf(const proto::Job& job, const JobData& data, const Model& model,
                           const proto::Progress& progress) {
  proto::Manifest manifest;
  *manifest.mutable_progress() = progress;
  *manifest.mutable_preparation() = data.Info().preparation();
  *manifest.mutable_variables() = model.layout.variables();
  for (const std::string& plane : PlaneNames(job.optimizer())) manifest.add_planes(plane);
  const Json metrics = MetricsAt(job.model(), progress);
  for (const auto& [name, value] : metrics.items()) (*manifest.mutable_metrics())[name] = value;
  manifest.set_monitor(MonitorOf(job));
  return manifest;
}

absl::Status CheckIsOf(const proto::Job& job, const Model& model, const Checkpoint& checkpoint) {
  const auto same = [](const proto::Variable& a, const proto::Variable& b) {
    return a.name() == b.name() && std::ranges::equal(a.shape(), b.shape());
  };
  if (!std::ranges::equal(checkpoint.manifest().variables(), model.layout.variables(), same) ||
      !std::ranges::equal(checkpoint.manifest().planes(), PlaneNames(job.optimizer()))) {
    return BadInput(checkpoint.folder().string(), " is a checkpoint of another model");
  }
  return absl::OkStatus();
}

}  // namespace halyard
