#include "tuner/job_space.h"

#include "job/job.h"
#include "job/json_path.h"
#include "job/proto_json.h"
#include "job/tune_spec.h"

namespace halyard {
namespace {

bool Overlaps(const std::string& path, const std::string& other) {
  return (path + ".").starts_with(other + ".") || other.starts_with(path + ".");
}

absl::Status CheckTunable(const std::string& path, const proto::Job& study) {
  if (study.has_command()) return absl::OkStatus();
  if (Overlaps(path, "name") || Overlaps(path, "tune") || Overlaps(path, "command"))
    return BadInput("it cannot be tuned");
  if (Overlaps(path, "data") && !(path + ".").starts_with("data.augment.")) {
    return BadInput("all trials share one decoded copy of the data, so of data only augment can be tuned");
  }
  if (!study.tune().scheduler().has_none() &&
      Overlaps(path, BudgetIsInSteps(study) ? "training.max_steps" : "training.epochs")) {
    return BadInput(R"(the scheduler decides how long trials run, so that cannot be tuned unless it is {"none": {}})");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckFits(const Space& space, const proto::Job& study) {
  for (const std::string& path : space.paths()) RETURN_IF_ERROR(In(path, CheckTunable(path, study)));
  for (const Setting& setting : space.Extremes()) {
    ASSIGN_OR_RETURN(const proto::Job job, TrialJob(study, space.ToJson(setting)));
    if (!job.has_command()) RETURN_IF_ERROR(In("tune.objective", CheckProduces(job, study.tune().objective())));
  }
  return absl::OkStatus();
}

std::optional<Setting> OwnSetting(const Space& space, const proto::Job& study) {
  const auto job_with = [&](const Json& parameters) {
    const absl::StatusOr<proto::Job> job = TrialJob(study, parameters);
    return job.ok() ? ToJson(*job) : Json();
  };
  const Json own = job_with(Json::object());
  if (own.is_null()) return std::nullopt;
  const std::map<std::string, Json> values = Flatten(own);
  return space.Build([&](int index) -> std::optional<double> {
    const Axis& axis = space.axes()[index];
    const auto leaf = values.find(PathInJob(study, axis.path()));
    std::optional<double> value = leaf == values.end() ? std::nullopt : axis.Parse(leaf->second);
    // A choice may be a shorthand, or an object that leaves its defaults out.
    for (int choice = 0; !value && axis.is_choice() && choice < axis.count(); ++choice) {
      if (job_with({{axis.path(), axis.ToJson(choice)}}) == own) value = choice;
    }
    return value;
  });
}

}  // namespace halyard
