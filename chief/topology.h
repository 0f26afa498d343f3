#pragma once

#include <memory>
#include <vector>

#include "chief/job_data.h"
#include "chief/roster.h"
#include "storage/checkpoint.h"
#include "tensor/score.h"

namespace halyard {

// What the chief brings to every run.
struct ChiefContext {
  const proto::Cluster& cluster;
  Roster& roster;
  const JobData& data;
  std::string incarnation;
  // "cpu", or the names of the GPUs that the job will use.
  std::string device;
  // More than one only for trials that share GPUs.
  int trials_per_worker = 1;
};

// One run's fresh shards and replicas, placed on hosts under an id of their own. Every call waits for its hosts,
// within the cluster's wait_seconds; the loss of any host is kUnavailable, and ends the topology's use.
class Topology {
 public:
  // With the state of `start`, or else the initial one.
  static absl::StatusOr<std::unique_ptr<Topology>> StandUp(const ChiefContext& context, const proto::Job& job,
                                                           const Model& model, const Checkpoint* start);

  Topology(const ChiefContext& context, Placement placement);
  // Closes its tasks and gives its hosts back.
  ~Topology();

  // Applies steps [begin, end), and sums the scores of those from `count_from` on.
  absl::StatusOr<Score> Train(int64_t begin, int64_t end, int64_t count_from);

  // Scores validation examples, which start at a multiple of kEvaluationGrain.
  absl::StatusOr<Score> Evaluate(int64_t step, Range examples);

  absl::Status ReadState(int plane, Range range, float* values);

  int replicas() const { return sharding_.replicas(); }

  // "cpu", or the GPUs' names.
  std::string Device() const;
  // The one shard is in a GPU's memory, with all replicas.
  bool resident() const { return resident_; }

  // From having its hosts to being ready for a step.
  double seconds_to_stand_up() const { return seconds_to_stand_up_; }

 private:
  struct Call {
    HostHandle* host;
    proto::Command command;
  };

  absl::Status Lay(const proto::Job& job, const Layout& layout);
  proto::ShardSpec SpecOfShard(const proto::Job& job, const Layout& layout, int index, int64_t step) const;
  absl::Status CheckMemory(const proto::Job& job, const Model& model) const;
  absl::Status CreateShards(const proto::Job& job, const Layout& layout, int64_t step);
  absl::Status CreateReplicas(const proto::Job& job, const Layout& layout, int64_t step);
  absl::Status Restore(const Checkpoint& checkpoint);

  // One call to each shard that holds part of `range`, filled in by the caller.
  std::vector<Call> StateCalls(int plane, Range range, bool write) const;
  Call CallTo(const Hosts& hosts, int task) const;
  // Makes the calls side by side. The first failure ends the wait.
  absl::StatusOr<std::vector<proto::Reply>> Make(std::vector<Call> calls, absl::string_view purpose);
  absl::Status CheckHosts() const;

  const ChiefContext& context_;
  const Placement placement_;
  proto::Sharding sharding_;
  Hosts shard_hosts_;
  // One for each task, so only one if it is resident.
  Hosts replica_hosts_;
  bool resident_ = false;
  double seconds_to_stand_up_ = 0;
};

}  // namespace halyard
