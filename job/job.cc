#include "job/job.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "job/data_spec.h"
#include "job/json_path.h"
#include "job/model_spec.h"
#include "job/optimizer_spec.h"
#include "job/proto_json.h"
#include "job/tuned.h"

namespace halyard {
namespace {

void Normalize(Json& job, const Path& base) {
  Expand(job, *proto::Job::descriptor(), base);
  if (job.contains("model")) NameLayers(job["model"]);
}

absl::Status CheckTraining(const proto::Job& job) {
  const proto::Training& training = job.training();
  if (!training.has_epochs() && !training.has_max_steps() && !training.has_max_seconds()) {
    return BadInput("training: needs an end; give epochs, max_steps or max_seconds");
  }
  if (training.mode() == proto::Training::sync && training.has_max_staleness()) {
    return BadInput("training.max_staleness: only async mode takes it; remove it with training.max_staleness=null");
  }
  if (training.mode() == proto::Training::async && training.has_slots()) {
    return BadInput("training.slots: only sync mode takes it; remove it with training.slots=null");
  }
  if (const double gpus = job.topology().gpus_per_worker(); gpus > 1 && gpus != std::floor(gpus)) {
    return BadInput("topology.gpus_per_worker: expected a whole number or a fraction below 1, found ", gpus);
  }
  return absl::OkStatus();
}

absl::Status CheckProduces(const proto::Job& job, const std::string& metric) {
  const std::vector<std::string> metrics = MetricNames(job);
  if (std::ranges::count(metrics, metric) > 0) return absl::OkStatus();
  return BadInput("the job does not produce \"", metric, "\"; it has ", absl::StrJoin(metrics, ", "));
}

std::string DefaultMetric(const proto::Job& job) { return HasValidation(job.data()) ? "val_loss" : "loss"; }

absl::Status CompleteEarlyStopping(proto::Job& job) {
  proto::EarlyStopping& stopping = *job.mutable_training()->mutable_early_stopping();
  if (!stopping.has_monitor()) stopping.set_monitor(DefaultMetric(job));
  return In("training.early_stopping.monitor", CheckProduces(job, stopping.monitor()));
}

absl::Status CompleteTune(proto::Job& job) {
  proto::Tune& tune = *job.mutable_tune();
  if (!tune.has_objective()) tune.set_objective(DefaultMetric(job));
  if (!tune.has_seed()) tune.set_seed(job.training().seed());
  RETURN_IF_ERROR(In("tune.objective", CheckProduces(job, tune.objective())));
  proto::SuccessiveHalving& halving = *tune.mutable_scheduler()->mutable_successive_halving();
  const absl::string_view where = "tune.scheduler.successive_halving";
  if (halving.has_min_epochs() && halving.has_min_steps()) {
    return BadInput(where, ": has both min_epochs and min_steps; give one");
  }
  if (halving.has_min_steps()) {
    return job.training().has_max_steps() ? absl::OkStatus() : BadInput(where, ".min_steps needs training.max_steps");
  }
  if (!job.training().has_epochs()) {
    return BadInput(where, ": needs training.epochs, or min_steps and training.max_steps");
  }
  if (!halving.has_min_epochs()) halving.set_min_epochs(1);
  return absl::OkStatus();
}

absl::Status Complete(proto::Job& job) {
  if (!job.has_name()) job.set_name("job");
  RETURN_IF_ERROR(CompleteData(job));
  RETURN_IF_ERROR(CompleteModel(job));
  RETURN_IF_ERROR(CheckTraining(job));
  if (job.training().has_early_stopping()) RETURN_IF_ERROR(CompleteEarlyStopping(job));
  if (job.has_tune()) RETURN_IF_ERROR(CompleteTune(job));
  proto::Optimizer optimizer = job.optimizer();
  if (!Tunes(job, "optimizer.type")) RETURN_IF_ERROR(CompleteOptimizer(optimizer));
  if (optimizer.has_schedule())
    RETURN_IF_ERROR(In("optimizer.schedule", CheckSchedule(optimizer.schedule(), job.training())));
  job.mutable_checkpoint();
  job.mutable_topology();
  FillSchemaDefaults(job);
  *job.mutable_optimizer() = optimizer;
  return absl::OkStatus();
}

absl::Status ApplyOverride(Json& job, absl::string_view word) {
  const size_t equals = word.find('=');
  if (equals == absl::string_view::npos) return BadInput("\"", word, "\" is neither a --flag nor path=value");
  const absl::string_view text = word.substr(equals + 1);
  const absl::StatusOr<Json> value = ParseJson(text);
  // Meant as JSON, so the syntax error helps more than "found a string" would.
  if (!value.ok() && (absl::StartsWith(text, "{") || absl::StartsWith(text, "["))) {
    return In(word.substr(0, equals), value.status());
  }
  return SetPath(job, word.substr(0, equals), value.ok() ? *value : Json(std::string(text)));
}

}  // namespace

absl::StatusOr<proto::Job> ParseJob(Json json, const Path& base) {
  Normalize(json, base);
  proto::Job job;
  RETURN_IF_ERROR(FromJson(json, job));
  RETURN_IF_ERROR(Complete(job));
  return job;
}

absl::StatusOr<proto::Job> LoadJob(const Path& file, const std::vector<std::string>& overrides) {
  ASSIGN_OR_RETURN(Json json, ReadJsonFile(file));
  if (json.is_object() && !json.contains("name")) json["name"] = file.stem().string();
  Normalize(json, file.parent_path());
  for (const std::string& word : overrides) {
    RETURN_IF_ERROR(ApplyOverride(json, word));
    Normalize(json, CallerFolder());
  }
  return In(file.string() + (overrides.empty() ? "" : " with its overrides"),
            ParseJob(std::move(json), CallerFolder()));
}

absl::StatusOr<proto::Job> TrialJob(const proto::Job& study, const Json& parameters) {
  Json json = ToJson(study);
  json.erase("tune");
  for (const auto& [path, value] : parameters.items()) {
    RETURN_IF_ERROR(SetPath(json, path, value));
    Normalize(json, "/");
  }
  return ParseJob(std::move(json), "/");
}

std::vector<std::string> MetricNames(const proto::Job& job) {
  std::vector<std::string> names = TrainingMetricNames(job.model());
  if (HasValidation(job.data())) {
    for (size_t i = 0, count = names.size(); i < count; ++i) names.push_back("val_" + names[i]);
  }
  return names;
}

}  // namespace halyard
