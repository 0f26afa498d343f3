#pragma once

#include <memory>
#include <vector>

#include "nn/backend/device.h"
#include "nn/model.h"
#include "proto/control.pb.h"
#include "ps/client/parameter_client.h"
#include "ps/shard_state.h"
#include "worker/feed.h"

namespace halyard {

// A task that runs the model: the step loop and evaluation. One thread uses it, except for Cancel.
class Replica {
 public:
  // Checks the message, but does no other work yet.
  static absl::StatusOr<std::unique_ptr<Replica>> New(const proto::Command::CreateReplica& spec);

  virtual ~Replica() = default;

  // Only gets the data and checks that the shards can be reached.
  absl::Status WarmUp(const LinkContext& links, DataCache& data);

  // Gets the data, reaches the variables and compiles the step.
  absl::Status Start(const LinkContext& links, DataCache& data);

  // Returns the part of the lease's score that no shard keeps.
  absl::StatusOr<Score> Train(const proto::Command::Train& lease);
  absl::StatusOr<Score> Evaluate(const proto::Command::Evaluate& part);

  // Null unless the task holds its own shard.
  virtual ShardState* state() { return nullptr; }

  // After a failure, the shard that it could not reach.
  virtual std::optional<int> failed_shard() const { return std::nullopt; }

  // For one whose steps run on another thread: puts the times of its last lease into the reply.
  virtual void AmendTimes(proto::Reply& /*reply*/) const {}

  virtual void Cancel();

 protected:
  explicit Replica(const proto::Command::CreateReplica& spec);

  // Whatever slow part of Compile a warm-up can do ahead.
  virtual absl::Status Prepare(const LinkContext& /*links*/) { return absl::OkStatus(); }
  virtual absl::Status Compile(const LinkContext& links, const Model& training) = 0;
  virtual absl::StatusOr<Score> TrainSteps(const proto::Command::Train& lease) = 0;
  // Scores held-out examples, evaluation_rows_ at a time.
  virtual absl::StatusOr<Score> ScoreExamples(int64_t step, Range examples) = 0;

  absl::StatusOr<Model> EvaluationModel() const;

  // An error if the step's loss is not finite, or if the task is cancelled.
  absl::Status CheckStep(int64_t step, const Score& score) const;
  absl::Status CheckCancelled() const;

  const proto::Command::CreateReplica spec_;
  const int slots_per_step_;
  const int64_t evaluation_rows_;
  Feed feed_;

 private:
  // Works through a ParameterClient, on the CPU or a GPU.
  static std::unique_ptr<Replica> NewLinked(const proto::Command::CreateReplica& spec);
  // Is all of a topology's replicas and its shard at once, on one GPU.
  static std::unique_ptr<Replica> NewResident(const proto::Command::CreateReplica& spec);
  // Passes its work on to the user's program.
  static std::unique_ptr<Replica> NewExternal(const proto::Command::CreateReplica& spec);

  std::atomic<bool> cancelled_ = false;
};

}  // namespace halyard
