#include "chief/runs/checkpointer.h"

#include <algorithm>

#include "base/finite.h"
#include "worker/lease.h"

namespace halyard {
namespace {

// By default checkpoints take 2% of the run, counting the time behind training, which is taken from its cores.
constexpr double kRunSecondsPerCheckpointSecond = 50;
constexpr double kLeastIntervalSeconds = 2;
// A guess, until a write has been timed.
constexpr double kBytesPerSecond = 200e6;

// Fails at a row whose own values are not all finite.
class FiniteRows : public RowCursor {
 public:
  FiniteRows(std::unique_ptr<RowCursor> rows, const proto::Manifest& manifest)
      : rows_(std::move(rows)), manifest_(manifest) {}

  absl::StatusOr<bool> Next(Row& row) override {
    ASSIGN_OR_RETURN(const bool more, rows_->Next(row));
    if (!more) return false;
    values_.resize(row.values.size() / sizeof(float) / manifest_.planes_size());
    row.values.copy(reinterpret_cast<char*>(values_.data()), std::span(values_).size_bytes());
    if (!AllFinite(values_)) return LossDiverged("a table's row", manifest_.progress().step());
    return true;
  }

 private:
  const std::unique_ptr<RowCursor> rows_;
  const proto::Manifest& manifest_;
  std::vector<float> values_;
};

}  // namespace

Checkpointer::Checkpointer(const proto::CheckpointPolicy& policy, const CheckpointStore& store, const ShardSet& shards,
                           bool snapshots, int64_t saved_step, int64_t pinned_step, int64_t bytes)
    : policy_(policy),
      store_(store),
      shards_(shards),
      snapshots_(snapshots),
      pinned_step_(pinned_step),
      saved_step_(saved_step),
      write_seconds_(bytes / kBytesPerSecond) {}

absl::StatusOr<bool> Checkpointer::IsDue(int64_t step) {
  const bool busy = writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  if (!busy) RETURN_IF_ERROR(Drain());
  if (policy_.has_every_steps() && step % policy_.every_steps() == 0) return true;
  if (policy_.has_every_seconds()) return !busy && since_begun_.Seconds() >= policy_.every_seconds();
  const double cost = snapshot_seconds_ + write_seconds_ * (held_ ? 2 : 1);
  return !busy && spaces_freely() &&
         since_begun_.Seconds() >= std::max(kLeastIntervalSeconds, cost * kRunSecondsPerCheckpointSecond);
}

absl::StatusOr<Checkpointer::Moment> Checkpointer::FreezeTables(const proto::Manifest& manifest) const {
  Moment moment = {manifest, saved_step_};
  if (std::ranges::none_of(manifest.variables(), &proto::Variable::has_table)) return moment;
  ASSIGN_OR_RETURN(const std::vector<proto::TableUse> uses, shards_.FreezeRows(saved_step_ > 0 ? saved_step_ : -1));
  moment.manifest.mutable_table_use()->Assign(uses.begin(), uses.end());
  return moment;
}

absl::Status Checkpointer::Write(const Moment& moment, bool from_snapshot) {
  const Stopwatch writing;
  const proto::Manifest& manifest = moment.manifest;
  RowChanges changes;
  if (!manifest.table_use().empty()) {
    changes.rows = std::make_unique<FiniteRows>(shards_.FrozenRows(), manifest);
    for (const proto::TableUse& use : manifest.table_use()) changes.count += use.rows_changed();
    if (moment.parent_step > 0) changes.parent = store_.FolderOf(moment.parent_step);
  }
  const auto read = [&](int plane, Range piece, float* values) {
    RETURN_IF_ERROR(shards_.Read(plane, piece, from_snapshot, values));
    // A ReLU can hide a NaN variable from the loss.
    const bool finite = plane > 0 || AllFinite({values, values + piece.size()});
    return finite ? absl::OkStatus() : LossDiverged("a variable", manifest.progress().step());
  };
  RETURN_IF_ERROR(store_.Save(manifest, read, policy_.keep(), pinned_step_, std::move(changes)));
  write_seconds_ = writing.Seconds();
  return absl::OkStatus();
}

absl::Status Checkpointer::Drain() { return writing_.valid() ? writing_.get() : absl::OkStatus(); }

absl::Status Checkpointer::Hold(const proto::Manifest& manifest) {
  RETURN_IF_ERROR(Drain());
  held_.reset();
  const Stopwatch copying;
  RETURN_IF_ERROR(shards_.TakeSnapshot());
  ASSIGN_OR_RETURN(held_, FreezeTables(manifest));
  snapshot_seconds_ = copying.Seconds();
  return absl::OkStatus();
}

void Checkpointer::WriteHeldBehind() {
  saved_step_ = held_->step();
  writing_ = std::async(std::launch::async, [this, moment = *std::exchange(held_, std::nullopt)] {
    return Write(moment, /*from_snapshot=*/true);
  });
}

absl::Status Checkpointer::HoldBest(const proto::Manifest& manifest) {
  return snapshots_ ? Hold(manifest) : SaveNow(manifest);
}

absl::Status Checkpointer::Begin(const proto::Manifest& manifest) {
  const int64_t step = manifest.progress().step();
  if (!snapshots_) return SaveNow(manifest);
  if (held_ && held_->step() < step) {
    WriteHeldBehind();
    // This moment's turn comes when that is written, unless it was asked for by its step.
    if (!policy_.has_every_steps() || step % policy_.every_steps() != 0) return absl::OkStatus();
  }
  if (!held_) RETURN_IF_ERROR(Hold(manifest));
  WriteHeldBehind();
  since_begun_.Restart();
  return absl::OkStatus();
}

absl::Status Checkpointer::SaveNow(const proto::Manifest& manifest) {
  const int64_t step = manifest.progress().step();
  if (held_ && held_->step() < step) WriteHeldBehind();
  held_.reset();
  RETURN_IF_ERROR(Drain());
  since_begun_.Restart();
  if (saved_step_ == step) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Moment moment, FreezeTables(manifest));
  saved_step_ = step;
  return Write(moment, /*from_snapshot=*/false);
}

}  // namespace halyard
