#pragma once

#include <memory>
#include <optional>

#include "chief/context.h"
#include "chief/pace.h"
#include "chief/recoveries.h"
#include "chief/recruits.h"
#include "chief/shard_set.h"
#include "tensor/score.h"

namespace halyard {

// One run's fresh shards, and the generations of replicas that work on them. Replicas come and go within a call;
// kUnavailable means that the shards are lost or must move, and ends the topology's use.
class Topology {
 public:
  // All of it outlives the topology.
  struct Plan {
    const ChiefContext& context;
    // Sized, with its schedule in steps.
    const proto::Job& job;
    const Model& model;
    Recoveries& recoveries;
    // Starts its messages.
    std::string prefix;
    // It evaluates on the test set, and not the validation set.
    bool tests = false;
    // Asked while replicas work. An error ends the call at once.
    std::function<absl::Status()> check;
  };

  // Waits for hosts, and takes them.
  static absl::StatusOr<std::unique_ptr<Topology>> Place(const Plan& plan);

  Topology(Plan plan, Placement placement);
  // Closes its tasks and gives its hosts back.
  ~Topology();

  // Creates the tasks. At step 0 the shards draw their variables; otherwise the caller restores them.
  absl::Status Start(int64_t step);

  const ShardSet& shards() const { return *shards_; }
  const HostHandle* LostShardHost() const { return shards_ ? FirstLost(shards_->hosts()) : nullptr; }
  bool has_room_for_snapshots() const { return room_for_snapshots_; }
  int replicas() const { return sharding_.replicas(); }
  // "cpu", or the GPUs' names.
  std::string Device() const;

  // Applies the steps up to `end`, and sums the scores of those from `count_from` on.
  absl::StatusOr<Score> Train(int64_t end, int64_t count_from);

  // Of the Train that has just ended: the replicas' replies and hosts, in order, and what the shards saw.
  const std::vector<proto::Reply>& replies() const { return replies_; }
  const Hosts& replica_hosts() const { return replica_hosts_; }
  const proto::Tally& tally() const { return tally_; }

  // Scores held-out examples, which start at a multiple of kEvaluationGrain.
  absl::StatusOr<Score> Evaluate(Range examples);

  // Between leases: takes on workers that are ready, and lets go of those that are leaving or stay slow.
  absl::Status AdjustWorkers();

  // Why the run should checkpoint and stand up anew, if a shard's host is leaving or a missing ps is back.
  std::optional<std::string> ReasonToMove() const;

 private:
  absl::Status Lay();
  void DealOutSlots();
  proto::ShardSpec SpecOfShard(int index) const;
  int UpdateThreads(int shard) const;
  proto::Command::CreateReplica SpecOfReplica() const;
  const std::shared_ptr<HostHandle>& WorkerOf(int replica) const;
  std::string ReplicaGroup() const;
  Replies CreateReplicas();

  // Makes the calls that `plan_calls` returns, in as many generations as it takes.
  absl::StatusOr<Score> Persist(absl::FunctionRef<std::vector<Call>()> plan_calls, const std::string& purpose);
  absl::Status Recover(const Replies& failed);
  absl::Status BlameCut(const Replies& failed, Hosts& keep);
  absl::StatusOr<proto::Applied> EndGeneration();
  absl::Status BeginGeneration(const proto::Applied& applied, const Hosts& keep, const Hosts& add);

  const Plan plan_;
  Placement placement_;
  std::optional<ShardSet> shards_;
  proto::Sharding sharding_;
  // One for each task, so only one if the shard is resident.
  Hosts replica_hosts_;
  bool replicas_exist_ = false;
  bool room_for_snapshots_ = true;
  // Updates applied: when this generation began, and as last known.
  int64_t generation_step_ = 0;
  int64_t step_ = 0;
  // The shard that a worker last failed to reach, until a lease ends.
  std::optional<int> unreached_shard_;
  std::vector<proto::Reply> replies_;
  proto::Tally tally_;
  PaceWatch pace_;
  Recruits recruits_;
};

}  // namespace halyard
