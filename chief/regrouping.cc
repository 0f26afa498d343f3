// How a topology's replicas change while its shards stay. Loss, joining and slowness share one procedure: end the
// generation, finish or drop the update in flight, and deal the slots out again.
#include <algorithm>
#include <functional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/text.h"
#include "chief/topology.h"

namespace halyard {

absl::StatusOr<proto::Applied> Topology::EndGeneration() {
  CloseGroup(replica_hosts_, ReplicaGroup());
  replicas_exist_ = false;
  ASSIGN_OR_RETURN(proto::Applied applied, shards_->Fence());
  step_ = std::ranges::fold_left(applied.updates(), generation_step_, std::plus());
  plan_.recoveries.Reach(step_);
  return applied;
}

absl::Status Topology::BeginGeneration(const proto::Applied& applied, const Hosts& keep, const Hosts& add) {
  RETURN_IF_ERROR(plan_.context.roster.ChangeWorkers(placement_, keep, add));
  DealOutSlots();
  sharding_.set_generation(sharding_.generation() + 1);
  generation_step_ = step_;
  return shards_->Resume(applied, sharding_.generation(), replicas());
}

// The worker is benched, unless it is the last, or the second to miss the same shard: then that shard's ps is.
absl::Status Topology::BlameCut(const Replies& failed, Hosts& keep) {
  RETURN_IF_ERROR(plan_.recoveries.AfterCut(failed.status));
  if (!failed.failed_call) return absl::OkStatus();
  const std::shared_ptr<HostHandle> worker = WorkerOf(*failed.failed_call);
  const std::optional<int> shard = failed.unreachable_shard;
  const bool missed_before = shard && std::exchange(unreached_shard_, shard) == shard;
  Roster& roster = plan_.context.roster;
  const bool has_relief = keep.size() > 1 || !roster.Free(Role::kWorker, placement_.demand).empty();
  // One failure may be a passing one, and moving the shards means going back to a checkpoint.
  if (missed_before && *shard >= 0 && *shard < sharding_.shards_size() && placement_.demand.ps > 0) {
    const std::shared_ptr<HostHandle>& holder = shards_->hosts()[*shard];
    if (std::ranges::any_of(roster.Free(Role::kPs, placement_.demand), [&](const auto& ps) { return ps != holder; })) {
      holder->Bench();
      return Lost("workers cannot reach ", holder->Name());
    }
  }
  if (has_relief) {
    worker->Bench();
    std::erase(keep, worker);
  }
  return absl::OkStatus();
}

absl::Status Topology::Recover(const Replies& failed) {
  // This also shows whether the shards' hosts live, which a broken link does not tell.
  ASSIGN_OR_RETURN(const proto::Applied applied, EndGeneration());
  Hosts keep = placement_.workers;
  std::erase_if(keep, [](const auto& host) { return host->lost(); });
  absl::Status cause = failed.status;
  if (const HostHandle* lost = FirstLost(replica_hosts_)) {
    cause = Lost("lost ", lost->Name());
    RETURN_IF_ERROR(plan_.recoveries.AfterLoss(*lost));
    if (plan_.recoveries.on_probation() && !placement_.demand.alone) return cause;
  } else {
    RETURN_IF_ERROR(BlameCut(failed, keep));
  }
  if (!plan_.recoveries.still_cut()) {
    Warn(absl::StrCat(plan_.prefix, cause.message(), "; going on from step ", step_, " with ",
                      keep.empty() ? "the next free worker" : Count(keep.size(), "worker")));
  }
  return BeginGeneration(applied, keep, {});
}

absl::Status Topology::AdjustWorkers() {
  if (shards_->resident()) return absl::OkStatus();
  const auto leaving = [](const auto& host) { return host->leaving(); };
  Hosts keep = placement_.workers;
  std::erase_if(keep, leaving);
  const std::optional<PaceWatch::Straggler> slow = pace_.straggler();
  const int vacancies = placement_.demand.workers - keep.size();
  const int wanted = vacancies + slow.has_value();
  Hosts add;
  if (wanted > 0) {
    add = recruits_.Ready(plan_.context.roster.Free(Role::kWorker, placement_.demand), wanted,
                          [&] { return SpecOfReplica(); });
  }
  std::vector<std::string> news;
  if (slow && (slow->dispensable ? keep.size() > 1 : !add.empty())) {
    const std::shared_ptr<HostHandle>& worker = WorkerOf(slow->replica);
    news.push_back(
        absl::StrFormat("%s is %.1f times slower than usual, and is set aside", worker->Name(), slow->times_slower));
    worker->Bench();
    std::erase(keep, worker);
  }
  if (std::ranges::any_of(replica_hosts_, leaving)) {
    news.push_back((*std::ranges::find_if(replica_hosts_, leaving))->Name() + " leaves");
  }
  for (const auto& host : add) news.push_back(host->Name() + " joins");
  if (news.empty()) return absl::OkStatus();
  Warn(absl::StrCat(plan_.prefix, "at step ", step_, ", ", absl::StrJoin(news, "; ")));
  recruits_.Dismiss();
  ASSIGN_OR_RETURN(const proto::Applied applied, EndGeneration());
  return BeginGeneration(applied, keep, add);
}

std::optional<std::string> Topology::ReasonToMove() const {
  for (const auto& host : placement_.holders) {
    if (host->leaving()) return host->Name() + " leaves";
  }
  if (shards_->resident())
    return replica_hosts_[0]->leaving() ? std::optional(replica_hosts_[0]->Name() + " leaves") : std::nullopt;
  // With no worker to go on, the run should rest on a checkpoint while it waits.
  if (std::ranges::all_of(placement_.workers, [](const auto& host) { return host->leaving(); })) {
    return placement_.workers[0]->Name() + " leaves";
  }
  if (placement_.holders.size() >= placement_.demand.ps) return std::nullopt;
  const int ps = std::min<int>(placement_.demand.ps, plan_.context.roster.Free(Role::kPs, placement_.demand).size());
  if (ps > 0 &&
      plan_.model.layout.Partition(ps, plan_.job.topology().min_shard_bytes()).size() > sharding_.shards_size()) {
    return "a ps is back";
  }
  return std::nullopt;
}

}  // namespace halyard
