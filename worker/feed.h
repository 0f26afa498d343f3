#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "data/augmenter.h"
#include "data/pager.h"
#include "data/schedule.h"
#include "nn/backend/device.h"
#include "proto/control.pb.h"
#include "worker/data_cache.h"

namespace halyard {

// The examples of one replica's batches. One thread uses it, except for Cancel.
class Feed {
 public:
  // `spec` outlives it. In async mode a step has one slot.
  Feed(const proto::Command::CreateReplica& spec, int slots_per_step, int64_t evaluation_rows);

  // Gets the data. Call it before anything that gives examples or rows.
  absl::Status Open(DataCache& cache);

  // What programs are compiled against.
  Examples TrainingExamples() const;
  // Of the validation set or, for a replica that tests, the test set. No examples if the job lacks it.
  Examples HeldOutExamples() const { return held_out_ ? held_out_->dataset().examples() : Examples(); }

  const proto::DatasetInfo& held_out() const { return spec_.tests() ? spec_.data().test() : spec_.data().validation(); }
  const DataSchedule& schedule() const { return schedule_; }
  // The most examples in a slot.
  int slot_rows() const { return schedule_.LargestPart(slots_per_step_); }

  // A batch lasts until the next is asked for. A slot may be empty. Any slot of any step may be asked for, but a
  // replica mostly takes the same slots of one step after another.
  Batch Slot(int64_t step, int slot);
  // At most evaluation_rows of [first, end).
  Batch HeldOutBatch(int64_t first, int64_t end);

  // The training set before augmentation, and the rows there of a slot or a held-out batch. These disturb no batch.
  const Examples& originals() const { return originals_; }
  void RowsOfSlot(int64_t step, int slot, std::vector<uint32_t>& rows) const;
  void RowsOfHeldOut(int64_t first, std::vector<uint32_t>& rows) const;

  // Makes Open return soon.
  void Cancel() { stop_.request_stop(); }

 private:
  // Puts changed copies of the rows in the staging buffers, and points `rows_` at those.
  void Augment(const Stretch& part);

  const proto::Command::CreateReplica& spec_;
  const DataSchedule schedule_;
  const int slots_per_step_;
  const int64_t evaluation_rows_;
  std::stop_source stop_;
  std::optional<Pager> train_;
  std::optional<Pager> held_out_;
  std::vector<uint32_t> rows_;

  std::optional<Augmenter> augmenter_;
  Examples originals_;
  Mapping staged_features_;
  Mapping staged_labels_;
};

}  // namespace halyard
