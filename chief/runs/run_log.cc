#include "chief/runs/run_log.h"

#include "chief/report/settings.h"
#include "job/json_path.h"

namespace halyard {
namespace {

// Those that a job's folder keeps for life, and that are worth a column when jobs are compared.
Json HyperparametersOf(const proto::Job& job) {
  Json chosen = Json::object();
  for (const auto& [path, value] : Flatten(PublicJob(job))) {
    const bool is_budget = path == "training.epochs" || path == "training.max_steps" || path == "training.max_seconds";
    if (path.starts_with("optimizer.") || path.starts_with("command.parameters.") ||
        (path.starts_with("training.") && !is_budget)) {
      chosen[path] = value;
    }
  }
  return chosen;
}

}  // namespace

absl::StatusOr<RunLog> RunLog::Open(const proto::Job& job, const Path& folder, const TrialTerms& terms, int64_t step) {
  const auto keep = [&](const Json& record) {
    if (!job.has_command()) return record.value("step", Json()) <= step;
    const bool kept = record.value("budget", Json()) <= terms.reached;
    step += kept;
    return kept;
  };
  ASSIGN_OR_RETURN(JsonLines lines, JsonLines::Open(folder / "metrics.jsonl", keep));
  ASSIGN_OR_RETURN(EventFile events, terms.in_study()
                                         ? EventFile::Open(terms.events_folder, step, terms.parameters)
                                         : EventFile::Open(folder / "tensorboard", step, HyperparametersOf(job)));
  return RunLog(std::move(lines), std::move(events), job.has_command(), step);
}

absl::Status RunLog::Append(const Json& record) {
  step_ = counts_lines_ ? step_ + 1 : record["step"].get<int64_t>();
  RETURN_IF_ERROR(lines_.Append(record, Durability::kProcessCrash));
  return events_.AddScalars(step_, MeasurementsIn(record));
}

absl::Status RunLog::End(const absl::Status& status) {
  return absl::IsCancelled(status) ? absl::OkStatus() : events_.End(step_, status.ok());
}

}  // namespace halyard
