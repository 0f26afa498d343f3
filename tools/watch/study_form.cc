#include "tools/watch/study_form.h"

#include "job/job.h"
#include "job/json_path.h"
#include "job/proto_json.h"
#include "tuner/tuner.h"

namespace halyard {
namespace {

constexpr std::pair<const char*, const char*> kFields[] = {
    {"tune", "objective"},     {"tune", "direction"},       {"tune", "space"},       {"tune", "search"},
    {"tune", "scheduler"},     {"tune", "max_trials"},      {"tune", "max_seconds"}, {"tune", "max_trial_seconds"},
    {"tune", "target"},        {"tune", "parallel_trials"}, {"training", "mode"},    {"training", "epochs"},
    {"training", "max_steps"}, {"topology", "workers"},     {"topology", "ps"}};

// By the paths that a space would use.
Json TunableValues(const proto::Job& model) {
  const Json json = ToJson(model);
  Json values = Json::object();
  if (model.has_command()) {
    const Json& parameters = EntryIn(json["command"], "parameters");
    return parameters.empty() ? values : Json(Flatten(parameters));
  }
  constexpr size_t kMostOffered = 500;
  for (const auto& [path, value] : Flatten(json)) {
    const bool in_layer = path.starts_with("model.layers.") && !path.ends_with(".name") && values.size() < kMostOffered;
    if (in_layer || path.starts_with("optimizer.") || path == "training.batch_size") values[path] = value;
  }
  return values;
}

}  // namespace

Json FormFor(const proto::Job& model) {
  const Json json = ToJson(model);
  return {{"name", model.name()},
          {"is_command", model.has_command()},
          {"metrics", model.has_command() ? Json::array() : Json(MetricNames(model))},
          {"values", TunableValues(model)},
          {"training", EntryIn(json, "training")},
          {"topology", EntryIn(json, "topology")},
          {"tune", EntryIn(json, "tune")}};
}

absl::StatusOr<Json> StudyFrom(const proto::Job& model, bool has_run, const Json& form) {
  proto::Job base = model;
  base.clear_tune();
  if (has_run) base.clear_topology();
  if (has_run || TextIn(EntryIn(form, "training"), "mode") != proto::Training::Mode_Name(model.training().mode())) {
    base.mutable_training()->clear_slots();
    base.mutable_training()->clear_max_staleness();
  }
  Json study = ToJson(base);
  study["name"] = TextIn(form, "name");
  study["tune"] = Json::object();
  for (const char* section : {"tune", "training", "topology"}) {
    for (const auto& [field, value] : EntryIn(form, section).items()) {
      const auto is_it = [&, &field = field](const auto& known) {
        return known.first == std::string(section) && known.second == field;
      };
      if (std::ranges::none_of(kFields, is_it)) return BadInput(section, ".", field, ": the form has no such field");
      study[section][field] = value;
      if (value.is_null()) study[section].erase(field);
    }
  }
  ASSIGN_OR_RETURN(const proto::Job checked, ParseJob(study, "/"));
  RETURN_IF_ERROR(Tuner::Create(checked).status());
  return study;
}

}  // namespace halyard
