#include "chief/job_difference.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "job/json_path.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

bool IsFree(const std::string& path) {
  return path.starts_with("topology.") || path.starts_with("checkpoint.") || path == "tune.parallel_trials";
}

// Any change to these gives a finished study something to reconsider.
bool ReopensStudy(const std::string& path) {
  return path == "tune.target" || path == "tune.max_checkpoint_bytes" || path == "tune.max_trial_seconds" ||
         path == "tune.keep_trials" || path.starts_with("tune.finalists");
}

bool IsBudget(const std::string& path) {
  return path == "training.epochs" || path == "training.max_steps" || path == "training.max_seconds" ||
         path == "tune.max_trials" || path == "tune.max_seconds";
}

std::string Shown(const Json& value) { return value.is_null() ? "not set" : JsonText(value).substr(0, 120); }

}  // namespace

void InheritDefaults(const proto::Job& stored, proto::Job& given) {
  if (given.has_command()) return;
  proto::Training& training = *given.mutable_training();
  if (stored.training().mode() == training.mode()) {
    if (!training.has_slots() && stored.training().has_slots()) training.set_slots(stored.training().slots());
    if (!training.has_max_staleness() && stored.training().has_max_staleness()) {
      training.set_max_staleness(stored.training().max_staleness());
    }
  }
  const proto::Schedule::Cosine& cosine = given.optimizer().schedule().cosine();
  if (given.optimizer().schedule().has_cosine() && !cosine.has_decay_steps() && !cosine.has_decay_epochs() &&
      stored.optimizer().schedule().cosine().has_decay_steps()) {
    given.mutable_optimizer()->mutable_schedule()->mutable_cosine()->set_decay_steps(
        stored.optimizer().schedule().cosine().decay_steps());
  }
  // A job changes its kind of device only when told to. Its share of a GPU follows its topology.
  if (!given.topology().has_gpus_per_worker() && stored.topology().has_gpus_per_worker()) {
    const double gpus = stored.topology().gpus_per_worker();
    const double workers = given.topology().workers();
    given.mutable_topology()->set_gpus_per_worker(
        workers > stored.topology().workers() ? std::min(gpus, 1.0) / std::ceil(workers / stored.topology().workers())
                                              : gpus);
  }
  if (!given.topology().has_threads_per_replica() && stored.topology().has_threads_per_replica()) {
    given.mutable_topology()->set_threads_per_replica(stored.topology().threads_per_replica());
  }
}

JobDifference CompareJobs(const proto::Job& stored, const proto::Job& given, bool same_data) {
  proto::Job completed = given;
  InheritDefaults(stored, completed);
  std::map<std::string, Json> before = Flatten(ToJson(stored));
  std::map<std::string, Json> after = Flatten(ToJson(completed));
  std::set<std::string> paths;
  bool budget_removed = false;
  for (const auto& [path, value] : before) {
    budget_removed |= IsBudget(*paths.insert(path).first) && !after.contains(path);
  }
  for (const auto& [path, value] : after) paths.insert(path);

  JobDifference difference;
  if (!same_data) {
    difference.conflicts.emplace_back(given.has_command() ? "command: its script differs"
                                      : given.training().has_warm_start()
                                          ? "data or training.warm_start: its content differs"
                                          : "data: its content differs");
  }
  for (const std::string& path : paths) {
    const Json& was = before[path];
    const Json& is = after[path];
    if (was == is || IsFree(path) || (same_data && path.starts_with("data."))) continue;
    // A new limit can only shorten the job, unless it takes another's place.
    if (ReopensStudy(path) || (IsBudget(path) && (was.is_null() ? budget_removed : is.is_null() || was < is))) {
      difference.larger_budget = true;
    } else {
      difference.conflicts.push_back(absl::StrCat(path, ": ", Shown(was), " -> ", Shown(is)));
    }
  }
  // Paths name layers, and so miss their order.
  if (difference.conflicts.empty() && ToJson(stored.model()) != ToJson(given.model())) {
    difference.conflicts.emplace_back("model.layers: their order differs");
  }
  return difference;
}

}  // namespace halyard
