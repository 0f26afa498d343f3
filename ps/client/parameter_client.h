#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "optim/update_plan.h"
#include "proto/cluster.pb.h"
#include "ps/client/link.h"
#include "ps/client/row_batch.h"

namespace halyard {

class ShardServer;

// What a process brings to its links.
struct LinkContext {
  proto::Cluster::Transport transport = proto::Cluster::automatic;
  Credential credential;
  // This process's, and its own shards.
  std::string incarnation;
  ShardServer* shards = nullptr;
  // LinkInProcess, for a replica that may meet those.
  absl::StatusOr<std::unique_ptr<Link>> (*link_in_process)(const LinkEnd&, ShardServer&) = nullptr;
};

// Whether a replica in this process could reach every shard now.
absl::Status ProbeShards(const proto::Sharding& sharding, const LinkContext& context);

// One replica's view of all shards, as one flat buffer of variables and one of gradients for each of its slots. It
// knows no model. A step is Pull; then for each slot, Lookup if there are tables, and write and Stage its gradients;
// and then Commit. In async mode Admit comes first. One thread uses it, except for Cancel.
class ParameterClient {
 public:
  ParameterClient(proto::Sharding sharding, int replica) : sharding_(std::move(sharding)), replica_(replica) {}

  // `variables` and `optimizer` must be the shards' own.
  absl::Status Connect(const LinkContext& context, const Layout& variables, const proto::Optimizer& optimizer);

  // After a failure, the shard whose link it came from.
  std::optional<int> failed_shard() const { return failed_shard_; }

  const proto::Sharding& sharding() const { return sharding_; }
  int replica() const { return replica_; }
  int buffers() const { return BuffersOf(sharding_, replica_); }

  // The replica's own from one Pull to its next Commit.
  const float* variables() const { return variables_.data<float>(); }
  // The same buffer, for writing to its spare floats alone.
  float* mutable_variables() const { return variables_.data<float>(); }
  float* gradients(int buffer) const;

  // The memory behind the flat gradients, for a device to pin.
  std::span<const std::byte> gradients_memory() const {
    return {gradients_->memory().data(), static_cast<size_t>(ReplicaSegmentMap(sharding_, replica_).flat_end())};
  }

  // The next batch before `end`, or kNoBatch. It may wait for other replicas, to bound staleness.
  absl::StatusOr<int64_t> Admit(int64_t end);

  // Waits until every shard has applied at least `step` updates.
  absl::Status Pull(int64_t step) { return Pull(step, sharding_.narrow_end()); }
  // The same without the wire's rounding, so that an evaluation scores what a checkpoint holds.
  absl::Status PullExactly(int64_t step) { return Pull(step, 0); }

  // Gets a slot's rows, in one request to each shard, and returns where each shard's lie until the next call. Unless
  // `ahead` is null, the shards start to bring its rows into memory.
  absl::StatusOr<std::span<const float* const>> Lookup(int buffer, const RowBatch& batch, const RowBatch* ahead);
  // Whether some shard had rows on disk at the last Lookup.
  bool wants_keys_ahead() const { return wants_keys_ahead_; }

  // Has `add` sum the gradients of a slot's rows into zeros, by shard and laid out as the rows are, and stages them.
  // Their keys travel again unless they are those of the buffer's last Lookup.
  void StageRows(int buffer, const RowBatch& batch, bool as_looked_up,
                 absl::FunctionRef<void(std::span<float* const>)> add);

  // If the sharding has rules: those of the next Commit, to be written between Pull and then.
  std::span<UpdateRule> rules() const { return {notes().rules(sharding_), static_cast<size_t>(sharding_.rules())}; }

  // Says that a gradient is final from this position to its end. Positions fall within a step.
  void Stage(int buffer, int64_t from);

  // Gives the first `buffers` gradients to the step, with the sums of their score. In async mode it returns once they
  // are applied.
  absl::Status Commit(int64_t step, int buffers, std::span<const double> score);

  // Makes calls in progress or to come fail.
  void Cancel();

 private:
  absl::StatusOr<std::unique_ptr<Link>> OpenLink(int shard, const LinkContext& context);
  absl::Status Pull(int64_t step, int64_t narrow_end);
  absl::Status WaitForAll();
  absl::Status Blame(int shard, absl::Status status);
  Notes& notes() const { return *gradients_->memory().data<Notes>(ReplicaSegmentMap(sharding_, replica_).notes()); }
  std::byte* parcel(int shard, int buffer) const;
  void StageKeys(int shard, int buffer, const RowBatch& batch, int64_t at);
  absl::Status MeasureOwn(std::span<double> bins);
  absl::Status MeasureOnShards(std::span<double> bins);
  absl::Status FindScales(Notes& notes);

  const proto::Sharding sharding_;
  const int replica_;
  const std::shared_ptr<Segment> gradients_ = std::make_shared<Segment>();
  Mapping variables_;
  std::optional<UpdatePlan> plan_;
  // Of each piece, and then of each table.
  std::vector<double> squares_;
  std::vector<std::vector<double>> measured_;
  GradientSum own_sum_;
  std::vector<const float*> found_rows_;
  bool wants_keys_ahead_ = false;
  std::optional<int> failed_shard_;
  // For each buffer, where its staged part begins.
  std::vector<int64_t> staged_from_;
  // Sync: the step whose variables the replica has, and how many of them are rounded.
  std::pair<int64_t, int64_t> pulled_ = {-1, 0};
  std::atomic<bool> cancelled_ = false;
  // Guards the list against Cancel while it grows.
  std::mutex links_mutex_;
  std::vector<std::unique_ptr<Link>> links_;
};

}  // namespace halyard
