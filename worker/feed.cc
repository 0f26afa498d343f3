#include "worker/feed.h"

#include "base/random.h"

namespace halyard {

Feed::Feed(const proto::Command::CreateReplica& spec, int slots_per_step, int64_t evaluation_rows)
    : spec_(spec),
      schedule_(spec.data().train().examples(), spec.job().training().batch_size(), spec.job().training().seed()),
      slots_per_step_(slots_per_step),
      evaluation_rows_(evaluation_rows) {}

absl::Status Feed::Open(DataCache& cache) {
  RETURN_IF_ERROR(cache.Load(spec_, stop_.get_token()));
  rows_.resize(std::max<int64_t>(slot_rows(), evaluation_rows_));
  const proto::Data& data = spec_.job().data();
  ExampleOrder::Options order = {.shuffle = false, .seed = spec_.job().training().seed()};
  if (data.has_shuffle_window_bytes()) order.window_bytes = data.shuffle_window_bytes();
  if (held_out().has_fingerprint()) held_out_.emplace(cache.Find(held_out().fingerprint()), order);
  order.shuffle = data.shuffle();
  train_.emplace(cache.Find(spec_.data().train().fingerprint()), order);
  originals_ = train_->dataset().examples();
  if (!data.has_augment()) return absl::OkStatus();
  ASSIGN_OR_RETURN(augmenter_, Augmenter::Create(data.augment(), originals_));
  ASSIGN_OR_RETURN(staged_features_, Mapping::Allocate(slot_rows() * originals_.row_bytes));
  ASSIGN_OR_RETURN(staged_labels_, Mapping::Allocate(slot_rows() * originals_.label_width * sizeof(float)));
  return absl::OkStatus();
}

Examples Feed::TrainingExamples() const {
  if (!augmenter_) return originals_;
  Examples staged = originals_;
  staged.count = slot_rows();
  staged.features = staged_features_.data();
  staged.labels = staged_labels_.data<float>();
  staged.identity.clear();
  staged.changes = true;
  return staged;
}

Batch Feed::Slot(int64_t step, int slot) {
  const Stretch whole = schedule_.BatchAt(step);
  const Stretch part = whole.Part(slot, slots_per_step_);
  train_->Rows(part, rows_.data());
  if (augmenter_) Augment(part);
  return Batch{.examples = std::span(rows_).first(part.count),
               .gradient_scale = 1.0F / whole.count,
               .epoch_key = schedule_.DropoutKey(part.epoch),
               .first_position = part.first};
}

Batch Feed::HeldOutBatch(int64_t first, int64_t end) {
  const int64_t count = std::min(evaluation_rows_, end - first);
  held_out_->Rows({.first = first, .count = count}, rows_.data());
  return Batch{.examples = std::span(rows_).first(count)};
}

void Feed::RowsOfSlot(int64_t step, int slot, std::vector<uint32_t>& rows) const {
  const Stretch part = schedule_.BatchAt(step).Part(slot, slots_per_step_);
  rows.resize(part.count);
  train_->order().Rows(part, rows.data());
}

void Feed::RowsOfHeldOut(int64_t first, std::vector<uint32_t>& rows) const {
  rows.resize(std::clamp<int64_t>(held_out().examples() - first, 0, evaluation_rows_));
  if (!rows.empty()) held_out_->order().Rows({.first = first, .count = std::ssize(rows)}, rows.data());
}

void Feed::Augment(const Stretch& part) {
  const uint64_t key = train_->order().AugmentationKey(part.epoch);
  const int64_t width = originals_.label_width;
  for (int64_t i = 0; i < part.count; ++i) {
    const int64_t row = std::exchange(rows_[i], i);
    augmenter_->Apply(static_cast<const char*>(originals_.features) + row * originals_.row_bytes,
                      RandomBits(key, part.first + i), staged_features_.data<char>(i * originals_.row_bytes));
    std::copy_n(originals_.labels + row * width, width, staged_labels_.data<float>() + i * width);
  }
}

}  // namespace halyard
