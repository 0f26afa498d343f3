#include "tuner/study_log.h"

namespace halyard {
namespace {

int64_t WholeIn(const Json& object, const std::string& name, int64_t most) {
  return std::clamp<double>(NumberIn(object, name, 0), -1, most);
}

Assignment AssignmentOf(const Json& record) {
  return {static_cast<int>(WholeIn(record, "trial", kMostTrials)), NumberIn(record, "budget", 0),
          static_cast<int>(WholeIn(record, "repeat", kMostTrials))};
}

}  // namespace

absl::StatusOr<StudyLog> StudyLog::Read(const Path& file, Tuner tuner) {
  StudyLog log(file, std::move(tuner));
  RETURN_IF_ERROR(JsonLines::Read(file, [&](const Json& record) { return log.Apply(record); }));
  return log;
}

absl::StatusOr<StudyLog> StudyLog::Open(const Path& file, Tuner tuner) {
  ASSIGN_OR_RETURN(StudyLog log, Read(file, std::move(tuner)));
  ASSIGN_OR_RETURN(log.lines_, JsonLines::Open(file, [](const Json&) { return true; }));
  return log;
}

absl::Status StudyLog::Apply(const Json& record) {
  const Json event = record.value("event", Json());
  seconds_ = NumberIn(record, "seconds", seconds_);
  if (event == "earlier") {
    std::vector<Setting> settings;
    for (const Json& parameters : record.value("parameters", Json::array())) {
      if (std::optional<Setting> setting = tuner_.space().Parse(parameters)) settings.push_back(*std::move(setting));
    }
    tuner_.LearnFrom(std::move(settings));
    return absl::OkStatus();
  }
  const Assignment assignment = AssignmentOf(record);
  if (event == "start") {
    const std::optional<Setting> setting = tuner_.space().Parse(record.value("parameters", Json::object()));
    if (!setting) return Failure("its parameters are not in the study's space");
    RETURN_IF_ERROR(tuner_.Recall(assignment, *setting));
    figures_.resize(tuner_.trials().size());
    return absl::OkStatus();
  }
  if (!tuner_.running().contains(assignment)) return Failure("it ends what was never started");
  if (event == "checkpoint_gone") {
    tuner_.TellCheckpointGone(assignment);
  } else if (event == "result" && record.contains("result")) {
    ApplyResult(assignment, record["result"]);
  } else {
    return Failure("it is no event of a study");
  }
  return absl::OkStatus();
}

void StudyLog::ApplyResult(const Assignment& assignment, const Json& result) {
  budget_spent_ += assignment.budget - (assignment.repeat > 0 ? 0 : tuner_.trials()[assignment.trial].reached());
  if (result.contains("error") && result["error"].is_string()) {
    tuner_.TellFailure(assignment, result["error"]);
  } else {
    tuner_.Tell(assignment, result.contains("metrics") ? NumberIn(result["metrics"], tuner_.objective(), NAN) : NAN);
  }
  if (assignment.repeat > 0) return;
  constexpr int64_t kMost = int64_t{1} << 53;
  figures_[assignment.trial] = {NumberIn(result, "epochs", 0),        NumberIn(result, "seconds", 0),
                                WholeIn(result, "steps", kMost),      WholeIn(result, "examples", kMost),
                                WholeIn(result, "recoveries", kMost), WholeIn(result, "checkpoint_step", kMost)};
  const std::optional<std::string>& error = tuner_.trials()[assignment.trial].error;
  if (error && !first_error_) first_error_ = absl::StrCat("trial ", assignment.trial, ": ", *error);
}

absl::Status StudyLog::Record(const char* event, const Assignment& assignment, double seconds, const Json& more) {
  Json record = {{"event", event}, {"trial", assignment.trial}, {"budget", assignment.budget}};
  if (assignment.repeat > 0) record["repeat"] = assignment.repeat;
  record["seconds"] = seconds;
  record.update(more);
  RETURN_IF_ERROR(lines_->Append(record, Durability::kPowerLoss));
  return Apply(record);
}

absl::Status StudyLog::RecordEarlier(const std::vector<Json>& parameters) {
  const Json record = {{"event", "earlier"}, {"parameters", parameters}};
  RETURN_IF_ERROR(lines_->Append(record, Durability::kPowerLoss));
  return Apply(record);
}

absl::Status StudyLog::RecordStart(const Assignment& assignment, double seconds) {
  return Record("start", assignment, seconds, {{"parameters", tuner_.ParametersOf(tuner_.trials()[assignment.trial])}});
}

absl::Status StudyLog::RecordResult(const Assignment& assignment, const Json& result, double seconds) {
  return Record("result", assignment, seconds, {{"result", result}});
}

absl::Status StudyLog::RecordCheckpointGone(const Assignment& assignment, double seconds) {
  return Record("checkpoint_gone", assignment, seconds, Json::object());
}

absl::StatusOr<Json> StudyLog::LastResultOf(int trial) const {
  Json last = Json::object();
  RETURN_IF_ERROR(JsonLines::Read(file_, [&](const Json& record) {
    const Assignment assignment = AssignmentOf(record);
    if (record.contains("result") && assignment.trial == trial && assignment.repeat == 0) last = record["result"];
    return absl::OkStatus();
  }));
  return last;
}

}  // namespace halyard
