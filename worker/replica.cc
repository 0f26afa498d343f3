#include "worker/replica.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "worker/lease.h"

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

}  // namespace

Replica::Replica(const proto::Command::CreateReplica& spec)
    : spec_(spec),
      schedule_(spec.train().examples(), spec.job().training().batch_size(), spec.job().training().seed()),
      slots_per_step_(spec.sharding().async() ? 1 : spec.sharding().slots()),
      evaluation_rows_(EvaluationRows(spec)),
      rows_(std::max<int64_t>(schedule_.LargestPart(slots_per_step_), evaluation_rows_)) {}

absl::Status Replica::Start(const LinkContext& links, DataCache& data) {
  const proto::Job& job = spec_.job();
  ASSIGN_OR_RETURN(train_, data.Get(job.data().train(), spec_.train(), spec_.chief_incarnation()));
  if (spec_.has_validation()) {
    ASSIGN_OR_RETURN(validation_, data.Get(job.data().validation(), spec_.validation(), spec_.chief_incarnation()));
  }
  ASSIGN_OR_RETURN(const Model model, BuildModel(job.model(), train_->examples(),
                                                 schedule_.LargestPart(slots_per_step_), Pass::kTraining));
  return Compile(links, model);
}

absl::StatusOr<Score> Replica::Evaluate(const proto::Command::Evaluate& part) {
  if (!validation_ || !Range{0, validation_->info().examples()}.Contains({part.begin(), part.end()})) {
    return Failure("asked to evaluate examples that do not exist");
  }
  return ScoreExamples(part.step(), {part.begin(), part.end()});
}

Batch Replica::SlotOf(int64_t step, int slot) {
  const Stretch whole = schedule_.BatchAt(step);
  const Stretch part = whole.Part(slot, slots_per_step_);
  schedule_.Shuffle(part, rows_.data());
  return {.examples = std::span(rows_).first(part.count),
          .gradient_scale = 1.0F / whole.count,
          .epoch_key = schedule_.DropoutKey(part.epoch),
          .first_position = part.first};
}

Batch Replica::EvaluationBatch(int64_t first, int64_t end) {
  const std::span rows = std::span(rows_).first(std::min(evaluation_rows_, end - first));
  std::iota(rows.begin(), rows.end(), first);
  return {.examples = rows};
}

absl::StatusOr<Model> Replica::EvaluationModel() const {
  return BuildModel(spec_.job().model(), validation_->examples(), evaluation_rows_, Pass::kEvaluation);
}

absl::Status Replica::Count(const proto::Command::Train& lease, int64_t step, const Score& score, Score& total) const {
  if (!std::isfinite(score.loss)) return LossDiverged("the loss", step + 1);
  if (step >= lease.count_from()) total += score;
  return CheckCancelled();
}

absl::Status Replica::CheckCancelled() const { return cancelled_ ? Lost("the topology is closed") : absl::OkStatus(); }

}  // namespace halyard
