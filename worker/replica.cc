#include "worker/replica.h"

#include <google/protobuf/util/message_differencer.h>

#include <bit>
#include <cmath>

#include "base/machine.h"
#include "base/text.h"
#include "job/job.h"
#include "job/proto_json.h"
#include "nn/metrics.h"
#include "ps/spec_check.h"
#include "worker/lease.h"
#include "worker/model_sharding.h"

namespace halyard {
namespace {

// No topology changes it, and so no validation score. A GPU needs large batches to be busy.
int64_t EvaluationRows(const proto::Command::CreateReplica& spec) {
  constexpr int64_t kLeast = 64;
  static_assert(std::has_single_bit<uint64_t>(kEvaluationGrain / kLeast));
  return spec.has_gpu() ? std::clamp<int64_t>(std::bit_floor<uint64_t>(8 * spec.job().training().batch_size()), kLeast,
                                              kEvaluationGrain)
                        : kLeast;
}

constexpr int64_t kLastStep = int64_t{1} << 60;

absl::Status Check(const proto::Command::CreateReplica& spec) {
  proto::Job job = spec.job();
  // Restating boundaries in steps can make two of them equal.
  job.mutable_optimizer()->clear_schedule();
  ASSIGN_OR_RETURN(job, ParseJob(ToJson(job), "/"));
  const bool sound = google::protobuf::util::MessageDifferencer::Equals(job.model(), spec.job().model()) &&
                     spec.data().train().examples() > 0 && spec.sharding().slots() > 0 &&
                     (spec.has_gpu() ? spec.gpu() >= 0 : job.topology().threads_per_replica() > 0) &&
                     spec.sharding().sums() == ScoreSize(job.model()) && spec.resident().max_staleness() >= 0;
  return sound ? absl::OkStatus() : Failure("its parts disagree");
}

// It must have room for what this model sends.
absl::Status CheckShardingFits(const Model& model, const proto::Command::CreateReplica& spec) {
  proto::Sharding own;
  DescribeModel(model, own);
  const auto fits = [](const auto& needed, const auto& given) { return needed.most_keys() <= given.most_keys(); };
  const bool agree = own.rules() == spec.sharding().rules() && own.spare_floats() <= spec.sharding().spare_floats() &&
                     std::ranges::equal(own.tables(), spec.sharding().tables(), fits) &&
                     (model.lookups.empty() || !spec.has_resident());
  return agree ? absl::OkStatus() : Failure("received a malformed description of tables");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Replica>> Replica::New(const proto::Command::CreateReplica& spec) {
  if (const absl::Status sound = Check(spec); !sound.ok()) {
    return Failure("received a malformed description of a replica: ", sound.message());
  }
  if (spec.job().model().has_external()) return NewExternal(spec);
  return spec.has_resident() ? NewResident(spec) : NewLinked(spec);
}

Replica::Replica(const proto::Command::CreateReplica& spec)
    : spec_(spec),
      slots_per_step_(spec.sharding().async() ? 1 : spec.sharding().slots()),
      evaluation_rows_(EvaluationRows(spec)),
      feed_(spec_, slots_per_step_, evaluation_rows_) {}

absl::Status Replica::WarmUp(const LinkContext& links, DataCache& data) {
  RETURN_IF_ERROR(ProbeShards(spec_.sharding(), links));
  RETURN_IF_ERROR(Prepare(links));
  return feed_.Open(data);
}

absl::Status Replica::Start(const LinkContext& links, DataCache& data) {
  RETURN_IF_ERROR(feed_.Open(data));
  ASSIGN_OR_RETURN(const Model model,
                   BuildModel(spec_.job().model(), feed_.TrainingExamples(), feed_.slot_rows(), Pass::kTraining));
  RETURN_IF_ERROR(CheckSharding(spec_.sharding(), model.layout));
  RETURN_IF_ERROR(CheckShardingFits(model, spec_));
  const int64_t bytes = Range{0, model.FlatFloats()}.bytes() + (spec_.has_gpu() ? 0 : model.ActivationBytes());
  if (bytes > UsableMemoryBytes()) {
    return BadInput("a replica needs ", ByteSize(bytes), ", but this machine has ", ByteSize(UsableMemoryBytes()));
  }
  return Compile(links, model);
}

absl::StatusOr<Score> Replica::Train(const proto::Command::Train& lease) {
  if (!Range{0, kLastStep}.Contains({lease.begin(), lease.end()})) return Failure("asked for steps that do not exist");
  return TrainSteps(lease);
}

absl::StatusOr<Score> Replica::Evaluate(const proto::Command::Evaluate& part) {
  if (part.begin() == part.end() || !Range{0, feed_.held_out().examples()}.Contains({part.begin(), part.end()})) {
    return Failure("asked to evaluate examples that do not exist");
  }
  return ScoreExamples(part.step(), {part.begin(), part.end()});
}

void Replica::Cancel() {
  cancelled_ = true;
  feed_.Cancel();
}

absl::StatusOr<Model> Replica::EvaluationModel() const {
  return BuildModel(spec_.job().model(), feed_.HeldOutExamples(), evaluation_rows_, Pass::kEvaluation);
}

absl::Status Replica::CheckStep(int64_t step, const Score& score) const {
  return std::isfinite(score.loss()) ? CheckCancelled() : LossDiverged("the loss", step + 1);
}

absl::Status Replica::CheckCancelled() const { return cancelled_ ? Lost("the topology is closed") : absl::OkStatus(); }

}  // namespace halyard
