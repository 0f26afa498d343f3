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
      slots_per_step_(spec.sharding().async() ? 1 : spec.sharding().slots()),
      evaluation_rows_(EvaluationRows(spec)),
      feed_(spec_, slots_per_step_, evaluation_rows_) {}

absl::Status Replica::Start(const LinkContext& links, DataCache& data) {
  RETURN_IF_ERROR(feed_.Open(data));
  ASSIGN_OR_RETURN(const Model model,
                   BuildModel(spec_.job().model(), feed_.TrainingExamples(), feed_.slot_rows(), Pass::kTraining));
  return Compile(links, model);
}

absl::StatusOr<Score> Replica::Evaluate(const proto::Command::Evaluate& part) {
  if (part.begin() >= part.end() ||
      !Range{0, (part.test() ? spec_.data().test() : spec_.data().validation()).examples()}.Contains(
          {part.begin(), part.end()})) {
    return Failure("asked to evaluate examples that do not exist");
  }
  return ScoreExamples(part.step(), part.test(), {part.begin(), part.end()});
}

absl::StatusOr<Model> Replica::EvaluationModel(bool test) const {
  return BuildModel(spec_.job().model(), feed_.HeldOutExamples(test), evaluation_rows_, Pass::kEvaluation);
}

absl::Status Replica::Count(const proto::Command::Train& lease, int64_t step, const Score& score, Score& total) const {
  if (!std::isfinite(score.loss())) return LossDiverged("the loss", step + 1);
  if (step >= lease.count_from()) total.Add(score.sums);
  return CheckCancelled();
}

absl::Status Replica::CheckCancelled() const { return cancelled_ ? Lost("the topology is closed") : absl::OkStatus(); }

}  // namespace halyard
