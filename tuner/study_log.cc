#include "tuner/study_log.h"

namespace halyard {
namespace {

bool IsResult(const Json& record) {
  const auto has = [&](const char* name, bool (Json::*is)() const noexcept) {
    return record.contains(name) && (record[name].*is)();
  };
  return has("trial", &Json::is_number_integer) && has("budget", &Json::is_number) &&
         has("parameters", &Json::is_object) && has("epochs", &Json::is_number) &&
         (has("metrics", &Json::is_object) || has("error", &Json::is_string));
}

}  // namespace

absl::StatusOr<StudyLog> StudyLog::Open(const Path& file) {
  Entries earlier;
  bool whole = true;
  ASSIGN_OR_RETURN(JsonLines lines, JsonLines::Open(file, [&](const Json& record) {
                     whole = whole && IsResult(record);
                     if (!whole) return true;
                     TrialResult result = {record["epochs"], record.value("metrics", Json::object())};
                     if (record.contains("error")) result.error = record["error"];
                     earlier[{record["trial"], record["budget"]}] = {record["parameters"], std::move(result)};
                     return true;
                   }));
  if (!whole) return Failure(file.string(), " is damaged: a line is not a trial's result");
  return StudyLog(std::move(lines), std::move(earlier));
}

absl::StatusOr<const TrialResult*> StudyLog::Find(const Assignment& assignment, const Json& parameters) const {
  const auto found = earlier_.find({assignment.trial, assignment.budget});
  if (found == earlier_.end()) return nullptr;
  if (found->second.first == parameters) return &found->second.second;
  return Failure("the study's log has other parameters for trial ", assignment.trial, " than its job gives");
}

absl::Status StudyLog::Record(const Assignment& assignment, const Json& parameters, const TrialResult& result) {
  Json record = {{"trial", assignment.trial},
                 {"budget", assignment.budget},
                 {"parameters", parameters},
                 {"epochs", result.epochs}};
  if (result.error) {
    record["error"] = *result.error;
  } else {
    record["metrics"] = result.metrics;
  }
  return lines_.Append(record, Durability::kPowerLoss);
}

}  // namespace halyard
