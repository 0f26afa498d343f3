#include "worker/replica.h"

#include <cmath>
#include <numeric>

#include "nn/backend/cpu/cpu_device.h"
#include "nn/model.h"
#include "worker/lease.h"

namespace halyard {
namespace {

// Fixed, so that no topology or batch size changes a validation score.
constexpr int64_t kEvaluationRows = 64;
static_assert(kEvaluationGrain % kEvaluationRows == 0);

}  // namespace

Replica::Replica(const proto::Command::CreateReplica& spec)
    : spec_(spec),
      schedule_(spec.train().examples(), spec.job().training().batch_size(), spec.job().training().seed()),
      client_(spec.sharding(), spec.index()) {}

absl::Status Replica::Start(const LinkContext& links, DataCache& data) {
  const proto::Job& job = spec_.job();
  ASSIGN_OR_RETURN(train_, data.Get(job.data().train(), spec_.train(), spec_.chief_incarnation()));
  if (spec_.has_validation()) {
    ASSIGN_OR_RETURN(validation_, data.Get(job.data().validation(), spec_.validation(), spec_.chief_incarnation()));
  }
  RETURN_IF_ERROR(client_.Connect(links));
  const int rows = schedule_.LargestPart(spec_.sharding().async() ? 1 : spec_.sharding().slots());
  rows_.resize(std::max<int64_t>(rows, kEvaluationRows));
  device_ = NewCpuDevice(job.topology().threads_per_replica());
  ASSIGN_OR_RETURN(const Model model, BuildModel(job.model(), train_->examples(), rows, Pass::kTraining));
  ASSIGN_OR_RETURN(training_, device_->Compile(model.graph, train_->examples()));
  return absl::OkStatus();
}

absl::StatusOr<Score> Replica::RunSlot(int64_t step, const Stretch& slot, int buffer) {
  schedule_.Shuffle(slot, rows_.data());
  const Batch batch = {.examples = std::span(rows_).first(slot.count),
                       .gradient_scale = 1.0F / schedule_.BatchAt(step).count,
                       .epoch_key = schedule_.DropoutKey(slot.epoch),
                       .first_position = slot.first};
  ASSIGN_OR_RETURN(const Score score, training_->Run(batch, client_.variables(), client_.gradients(buffer),
                                                     [&](int64_t from) { client_.Stage(buffer, from); }));
  // The slot is never marked, so no shard applies this step.
  if (!std::isfinite(score.loss)) return LossDiverged("the loss", step + 1);
  return score;
}

absl::Status Replica::TrainSync(const proto::Command::Train& lease, Score& total) {
  const proto::Sharding& sharding = spec_.sharding();
  for (int64_t step = lease.begin(); step < lease.end(); ++step) {
    RETURN_IF_ERROR(client_.Pull(step));
    int buffer = 0;
    for (; buffer < client_.buffers(); ++buffer) {
      const Stretch slot = schedule_.BatchAt(step).Part(spec_.index() + buffer * sharding.replicas(), sharding.slots());
      if (slot.count == 0) break;
      ASSIGN_OR_RETURN(const Score score, RunSlot(step, slot, buffer));
      if (step >= lease.count_from()) total += score;
    }
    RETURN_IF_ERROR(client_.Commit(step, buffer));
  }
  return client_.Pull(lease.end());
}

absl::Status Replica::TrainAsync(const proto::Command::Train& lease, Score& total) {
  while (true) {
    ASSIGN_OR_RETURN(const int64_t step, client_.Admit(lease.end()));
    if (step == kNoBatch) return absl::OkStatus();
    RETURN_IF_ERROR(client_.Pull(lease.begin()));
    ASSIGN_OR_RETURN(const Score score, RunSlot(step, schedule_.BatchAt(step), 0));
    if (step >= lease.count_from()) total += score;
    RETURN_IF_ERROR(client_.Commit(step, 1));
  }
}

absl::StatusOr<Score> Replica::Train(const proto::Command::Train& lease) {
  Score total;
  RETURN_IF_ERROR(spec_.sharding().async() ? TrainAsync(lease, total) : TrainSync(lease, total));
  return total;
}

absl::StatusOr<Score> Replica::Evaluate(const proto::Command::Evaluate& part) {
  if (!validation_ || part.begin() < 0 || part.end() > validation_->info().examples()) {
    return Failure("asked to evaluate examples that do not exist");
  }
  if (!evaluation_) {
    ASSIGN_OR_RETURN(const Model model,
                     BuildModel(spec_.job().model(), validation_->examples(), kEvaluationRows, Pass::kEvaluation));
    ASSIGN_OR_RETURN(evaluation_, device_->Compile(model.graph, validation_->examples()));
  }
  RETURN_IF_ERROR(client_.Pull(part.step()));
  Score total;
  for (int64_t first = part.begin(); first < part.end(); first += kEvaluationRows) {
    if (cancelled_) return Lost("the topology is closed");
    const std::span rows = std::span(rows_).first(std::min(kEvaluationRows, part.end() - first));
    std::iota(rows.begin(), rows.end(), first);
    ASSIGN_OR_RETURN(const Score score,
                     evaluation_->Run({.examples = rows}, client_.variables(), nullptr, [](int64_t) {}));
    total += score;
  }
  return total;
}

void Replica::Cancel() {
  cancelled_ = true;
  client_.Cancel();
}

}  // namespace halyard
