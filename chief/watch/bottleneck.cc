#include "chief/watch/bottleneck.h"

#include <algorithm>
#include <functional>

#include "absl/strings/str_format.h"

namespace halyard {
namespace {

// Below this, no one worker is to blame.
constexpr double kLeastShareOfBlame = 0.6;
constexpr double kNotableShareOfEvaluation = 0.3;

// The worker that the others mostly waited for, or null.
const std::pair<const std::string, StepProfile::Host>* Culprit(const StepProfile& profile) {
  const auto latest =
      std::ranges::max_element(profile.hosts, {}, [](const auto& host) { return host.second.late_seconds; });
  return latest->second.late_seconds > kLeastShareOfBlame * profile.seconds[kStraggler] ? &*latest : nullptr;
}

Cause Largest(const StepProfile& profile) {
  CauseSeconds weights = profile.seconds;
  // Waiting for one worker is all waste and easy to mend, so it counts double.
  if (const auto* culprit = Culprit(profile)) weights[kStraggler] += culprit->second.late_seconds;
  return static_cast<Cause>(std::ranges::max_element(weights) - weights.begin());
}

std::string StragglerAdvice(const StepProfile& profile) {
  const StepConditions& conditions = profile.conditions;
  if (conditions.uneven_slots)
    return "some workers have more slots than others; make training.slots a multiple of them";
  const auto* culprit = Culprit(profile);
  const char* loosen = conditions.async ? "raise training.max_staleness" : "try training.mode=async";
  if (culprit == nullptr) return absl::StrCat("the workers' pace is uneven; give them cores of their own, or ", loosen);
  return absl::StrCat(culprit->first, " is slower than the others; free its cores or replace it, or ", loosen);
}

std::string AdviceOn(Cause cause, const StepProfile& profile) {
  const StepConditions& conditions = profile.conditions;
  switch (cause) {
    case kInput:
      return conditions.augments
                 ? "lighten data.augment, add workers, or keep the data in memory (data.max_memory_bytes)"
                 : "raise data.max_memory_bytes, put $TMPDIR on a faster disk, or add workers";
    case kCompute:
      if (conditions.on_gpu) return "add GPUs, or try training.precision=bfloat16";
      return conditions.crowded ? "the workers have more threads than cores; add cores, or use fewer workers"
                                : "to go faster, add workers, cores or a GPU";
    case kNetwork:
      return conditions.crosses_network
                 ? "raise training.batch_size, try training.wire_precision=bfloat16, or use faster links, more ps or "
                   "fewer workers"
                 : "here that is the hand-over between one machine's roles; raise training.batch_size";
    case kPs:
      if (conditions.has_tables) {
        return "add ps with cores of their own (topology.ps), or raise topology.table_memory_bytes if rows spill to "
               "disk";
      }
      return "add ps with cores of their own (topology.ps), or raise training.batch_size";
    case kStraggler:
      return StragglerAdvice(profile);
  }
  return "";
}

}  // namespace

Json BottleneckFields(const StepProfile& profile) {
  if (profile.steps == 0) return Json::object();
  const Cause cause = Largest(profile);
  Json fields = {{"bottleneck", kCauseNames[cause]}, {"advice", AdviceOn(cause, profile)}};
  const double training = std::ranges::fold_left(profile.seconds, 0.0, std::plus());
  if (const double share = profile.evaluation_seconds / (profile.evaluation_seconds + training);
      share > kNotableShareOfEvaluation) {
    fields["advice"] = absl::StrFormat("%s; also, evaluation took %.0f%% of the time (evaluation.every_steps)",
                                       AdviceOn(cause, profile), 100 * share);
  }
  for (size_t i = 0; i < kCauseNames.size(); ++i) {
    fields["step_seconds"][kCauseNames[i]] = profile.seconds[i] / profile.steps;
  }
  for (const auto& [name, host] : profile.hosts) {
    Json& seconds = fields["role_seconds"][name];
    for (size_t i = 0; i < kPhaseNames.size() && host.batches > 0; ++i) seconds[kPhaseNames[i]] = host.phases[i];
    seconds["update"] = host.busy_seconds;
  }
  return fields;
}

}  // namespace halyard
