#pragma once

#include <memory>
#include <vector>

#include "data/schedule.h"
#include "nn/backend/device.h"
#include "proto/control.pb.h"
#include "ps/client/parameter_client.h"
#include "worker/data_cache.h"

namespace halyard {

// One copy of the model in a topology: the step loop and evaluation. One thread uses it, except for Cancel.
class Replica {
 public:
  explicit Replica(const proto::Command::CreateReplica& spec);

  // Gets the data, links to the shards and compiles the step.
  absl::Status Start(const LinkContext& links, DataCache& data);

  absl::StatusOr<Score> Train(const proto::Command::Train& lease);
  absl::StatusOr<Score> Evaluate(const proto::Command::Evaluate& part);

  void Cancel();

 private:
  absl::Status TrainSync(const proto::Command::Train& lease, Score& total);
  absl::Status TrainAsync(const proto::Command::Train& lease, Score& total);

  // Computes and stages one slot's gradient.
  absl::StatusOr<Score> RunSlot(int64_t step, const Stretch& slot, int buffer);

  const proto::Command::CreateReplica spec_;
  const DataSchedule schedule_;
  ParameterClient client_;
  std::atomic<bool> cancelled_ = false;
  std::shared_ptr<const Dataset> train_;
  std::shared_ptr<const Dataset> validation_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Program> training_;
  std::unique_ptr<Program> evaluation_;
  std::vector<uint32_t> rows_;
};

}  // namespace halyard
