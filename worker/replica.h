#pragma once

#include <memory>
#include <vector>

#include "nn/backend/device.h"
#include "nn/model.h"
#include "proto/control.pb.h"
#include "ps/client/parameter_client.h"
#include "worker/feed.h"

namespace halyard {

// A task that runs the model: the step loop and evaluation. One thread uses it, except for Cancel.
class Replica {
 public:
  // Works through a ParameterClient, on the CPU or a GPU.
  static std::unique_ptr<Replica> NewLinked(const proto::Command::CreateReplica& spec);
  // Is all of a topology's replicas and its shard at once, on one GPU.
  static std::unique_ptr<Replica> NewResident(const proto::Command::CreateReplica& spec);

  virtual ~Replica() = default;

  // Gets the data, reaches the variables and compiles the step.
  absl::Status Start(const LinkContext& links, DataCache& data);

  virtual absl::StatusOr<Score> Train(const proto::Command::Train& lease) = 0;
  absl::StatusOr<Score> Evaluate(const proto::Command::Evaluate& part);

  // Null unless the task holds its own shard.
  virtual ShardState* state() { return nullptr; }

  virtual void Cancel() {
    cancelled_ = true;
    feed_.Cancel();
  }

 protected:
  explicit Replica(const proto::Command::CreateReplica& spec);

  virtual absl::Status Compile(const LinkContext& links, const Model& training) = 0;
  // Scores validation examples, EvaluationBatch at a time.
  virtual absl::StatusOr<Score> ScoreExamples(int64_t step, bool test, Range examples) = 0;

  absl::StatusOr<Model> EvaluationModel(bool test) const;

  // Adds a slot's score to the lease's. An error if its loss is not finite, or if the task is cancelled.
  absl::Status Count(const proto::Command::Train& lease, int64_t step, const Score& score, Score& total) const;
  absl::Status CheckCancelled() const;

  const proto::Command::CreateReplica spec_;
  const int slots_per_step_;
  const int64_t evaluation_rows_;
  Feed feed_;

 private:
  std::atomic<bool> cancelled_ = false;
};

}  // namespace halyard
