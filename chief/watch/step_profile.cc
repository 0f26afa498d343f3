#include "chief/watch/step_profile.h"

#include <algorithm>

namespace halyard {
namespace {

using Replica = LeaseTimes::Replica;

double In(Phase phase, const Replica& replica) { return replica.phases[static_cast<int>(phase)]; }
double WorkOf(const Replica& replica) { return In(Phase::kInput, replica) + In(Phase::kCompute, replica); }
double WaitOf(const Replica& replica) { return In(Phase::kPush, replica) + In(Phase::kPull, replica); }
double WorkPerBatch(const Replica& replica) { return WorkOf(replica) / replica.batches; }

// A sync step is as long as its slowest replica's. That is a usual replica's work, what the slowest needs on top, and
// the slowest's own wait: for others that happened to be later, for the update, and for whatever else, which is the
// network. `late` is what the slowest cost.
CauseSeconds SplitSync(const LeaseTimes& lease, const Replica& usual, const Replica& slowest, double& late) {
  CauseSeconds seconds = {In(Phase::kInput, usual), In(Phase::kCompute, usual)};
  seconds[kStraggler] = late = WorkOf(slowest) - WorkOf(usual);
  double wait = WaitOf(slowest);
  // A mark may also be late because it travelled slowly, so only so much is put down to the others' work.
  const double most_for_others = std::min(wait, WorkOf(usual) * std::max(0.5, lease.threads_per_core - 1));
  const double for_others = std::clamp(lease.waiting_seconds - slowest.lag_seconds, 0.0, most_for_others);
  seconds[lease.conditions.crowded ? kCompute : kStraggler] += for_others;
  wait -= for_others;
  seconds[kPs] = std::min(wait, lease.ps_seconds);
  seconds[kNetwork] = wait - seconds[kPs];
  return seconds;
}

// Async replicas each go at their own pace, so this is their mean.
CauseSeconds SplitAsync(const LeaseTimes& lease, const std::vector<Replica>& replicas, const Replica& usual,
                        const Replica& slowest, double& late) {
  const double count = replicas.size();
  const double slowest_pull = In(Phase::kPull, slowest) / slowest.batches;
  // The bound on staleness makes the others wait for a batch that is this slow, before they pull.
  const bool holds_others_up = WorkPerBatch(slowest) > 1.5 * WorkPerBatch(usual);
  CauseSeconds seconds = {};
  double wait = 0;
  late = 0;
  for (const Replica& replica : replicas) {
    const Replica& pace = &replica == &slowest ? usual : replica;
    const double scale = static_cast<double>(replica.batches) / pace.batches;
    seconds[kInput] += In(Phase::kInput, pace) * scale / count;
    seconds[kCompute] += In(Phase::kCompute, pace) * scale / count;
    const double held = holds_others_up ? std::max(0.0, In(Phase::kPull, replica) - slowest_pull * replica.batches) : 0;
    late += (WorkOf(replica) - WorkOf(pace) * scale + held) / count;
    wait += (WaitOf(replica) - held) / count;
  }
  seconds[kStraggler] = late;
  // A replica waits for its own updates, and the busier the shards are, for the more of the others'.
  const double idle = 1 - lease.ps_seconds / (seconds[kInput] + seconds[kCompute] + late + wait);
  seconds[kPs] = std::min(wait, lease.ps_seconds / std::max(1.0, count * idle));
  seconds[kNetwork] = wait - seconds[kPs];
  return seconds;
}

}  // namespace

void StepProfile::Add(const LeaseTimes& lease) {
  for (const LeaseTimes::Shard& shard : lease.shards) hosts[shard.host].busy_seconds += shard.busy_seconds;
  std::vector<Replica> replicas;
  for (const Replica& replica : lease.replicas) {
    Host& host = hosts[replica.host];
    host.batches += replica.batches;
    std::ranges::transform(host.phases, replica.phases, host.phases.begin(), std::plus());
    if (replica.batches > 0 && WorkOf(replica) > 0) replicas.push_back(replica);
  }
  if (replicas.empty()) return;
  std::ranges::sort(replicas, {}, WorkPerBatch);
  const Replica& usual = replicas[(replicas.size() - 1) / 2];
  const Replica& slowest = replicas.back();
  double late = 0;
  const CauseSeconds split = lease.conditions.async ? SplitAsync(lease, replicas, usual, slowest, late)
                                                    : SplitSync(lease, usual, slowest, late);
  std::ranges::transform(seconds, split, seconds.begin(), std::plus());
  hosts[slowest.host].late_seconds += late;
  steps += lease.steps;
  conditions = lease.conditions;
}

}  // namespace halyard
