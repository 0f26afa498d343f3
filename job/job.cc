#include "job/job.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "job/command_spec.h"
#include "job/data_spec.h"
#include "job/json_path.h"
#include "job/model_spec.h"
#include "job/optimizer_spec.h"
#include "job/proto_json.h"
#include "job/tune_spec.h"
#include "job/tuned.h"

namespace halyard {
namespace {

void Normalize(Json& job, const Path& base) {
  Expand(job, *proto::Job::descriptor(), base);
  if (job.contains("command") && job["command"].is_object()) job["command"].emplace("directory", base.string());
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
  return absl::OkStatus();
}

std::string DefaultMetric(const proto::Job& job) { return HasValidation(job.data()) ? "val_loss" : "loss"; }

absl::Status CompleteEarlyStopping(proto::Job& job) {
  proto::EarlyStopping& stopping = *job.mutable_training()->mutable_early_stopping();
  if (!stopping.has_monitor()) stopping.set_monitor(DefaultMetric(job));
  return In("training.early_stopping.monitor", CheckProduces(job, stopping.monitor()));
}

absl::Status CompleteTraining(proto::Job& job) {
  for (const auto& [name, given] : {std::pair{"data", job.has_data()},
                                    {"model", job.has_model()},
                                    {"optimizer", job.has_optimizer()},
                                    {"training", job.has_training()}}) {
    if (!given) return BadInput(name, " is missing");
  }
  RETURN_IF_ERROR(CompleteData(job));
  RETURN_IF_ERROR(CompleteModel(job));
  RETURN_IF_ERROR(CheckTraining(job));
  if (job.training().has_early_stopping()) RETURN_IF_ERROR(CompleteEarlyStopping(job));
  if (job.has_tune()) {
    if (!job.tune().has_objective()) job.mutable_tune()->set_objective(DefaultMetric(job));
    RETURN_IF_ERROR(In("tune.objective", CheckProduces(job, job.tune().objective())));
    RETURN_IF_ERROR(CompleteTune(job));
  }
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

absl::Status Complete(proto::Job& job) {
  if (!job.has_name()) job.set_name("job");
  if (const double gpus = job.topology().gpus_per_worker(); gpus > 1 && gpus != std::floor(gpus)) {
    return BadInput("topology.gpus_per_worker: expected a whole number or a fraction below 1, found ", gpus);
  }
  if (!job.has_command()) return CompleteTraining(job);
  RETURN_IF_ERROR(CompleteCommand(job));
  if (!job.has_tune()) return absl::OkStatus();
  RETURN_IF_ERROR(CompleteTune(job));
  FillSchemaDefaults(*job.mutable_tune());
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

absl::Status CheckProduces(const proto::Job& job, const std::string& metric) {
  const std::vector<std::string> metrics = MetricNames(job);
  if (std::ranges::contains(metrics, metric)) return absl::OkStatus();
  return BadInput("the job does not produce \"", metric, "\"; it has ", absl::StrJoin(metrics, ", "));
}

absl::StatusOr<proto::Job> ParseJob(Json json, const Path& base) {
  Normalize(json, base);
  proto::Job job;
  RETURN_IF_ERROR(FromJson(json, job));
  RETURN_IF_ERROR(Complete(job));
  return job;
}

absl::StatusOr<proto::Job> LoadJob(const Path& file, const std::vector<std::string>& overrides, const Path& original) {
  const Path& name = original.empty() ? file : original;
  ASSIGN_OR_RETURN(Json json, ReadJsonFile(file));
  if (json.is_object() && !json.contains("name")) json["name"] = file.stem().string();
  // Not parent_path, since in remote:job.json no slash comes before the file's name.
  const std::string base = name.native().substr(0, name.native().size() - file.filename().native().size());
  Normalize(json, base.empty() ? Path() : Resolve(CallerFolder(), base));
  for (const std::string& word : overrides) {
    RETURN_IF_ERROR(ApplyOverride(json, word));
    Normalize(json, CallerFolder());
  }
  return In(name.string() + (overrides.empty() ? "" : " with its overrides"),
            ParseJob(std::move(json), CallerFolder()));
}

absl::StatusOr<proto::Job> TrialJob(const proto::Job& study, const Json& parameters) {
  Json json = ToJson(study);
  json.erase("tune");
  for (const auto& [path, value] : parameters.items()) {
    RETURN_IF_ERROR(SetPath(json, PathInJob(study, path), value));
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
