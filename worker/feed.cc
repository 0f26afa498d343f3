#include "worker/feed.h"

#include <numeric>

namespace halyard {

Feed::Feed(const proto::Command::CreateReplica& spec, int slots_per_step, int64_t evaluation_rows)
    : spec_(spec),
      schedule_(spec.data().train().examples(), spec.job().training().batch_size(), spec.job().training().seed()),
      slots_per_step_(slots_per_step),
      evaluation_rows_(evaluation_rows),
      rows_(std::max<int64_t>(slot_rows(), evaluation_rows)) {}

absl::Status Feed::Open(DataCache& cache) {
  const proto::Data& sources = spec_.job().data();
  ASSIGN_OR_RETURN(train_, cache.Get(sources.train(), spec_.data().train(), spec_.chief_incarnation()));
  if (spec_.data().has_validation() && !cancelled_) {
    ASSIGN_OR_RETURN(validation_,
                     cache.Get(sources.validation(), spec_.data().validation(), spec_.chief_incarnation()));
  }
  return absl::OkStatus();
}

Examples Feed::HeldOutExamples(bool test) const { return validation_ && !test ? validation_->examples() : Examples(); }

absl::StatusOr<Batch> Feed::Slot(int64_t step, int slot) {
  const Stretch whole = schedule_.BatchAt(step);
  const Stretch part = whole.Part(slot, slots_per_step_);
  schedule_.Shuffle(part, rows_.data());
  return Batch{.examples = std::span(rows_).first(part.count),
               .gradient_scale = 1.0F / whole.count,
               .epoch_key = schedule_.DropoutKey(part.epoch),
               .first_position = part.first};
}

absl::StatusOr<Batch> Feed::HeldOutBatch(bool, int64_t first, int64_t end) {
  const std::span rows = std::span(rows_).first(std::min(evaluation_rows_, end - first));
  std::iota(rows.begin(), rows.end(), first);
  return Batch{.examples = rows};
}

}  // namespace halyard
