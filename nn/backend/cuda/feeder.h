#pragma once

#include <vector>

#include "nn/backend/cuda/card.h"
#include "nn/backend/cuda/kernels.h"

namespace halyard::cuda {

// Brings batches to the card and their scores back, many rounds at a time, on a stream of its own. If the data set is
// on the card, only the examples' numbers travel; otherwise the examples do, through pinned memory.
class Feeder {
 public:
  // `copy` may be null.
  Feeder(const Graph& graph, const Examples& examples, std::shared_ptr<const DeviceExamples> copy, int lanes,
         int most_rounds);

  int capacity() const { return capacity_; }

  // Takes rounds [first, first + count) from `source`, and makes `stream` wait for them and point `cursor` at them.
  void Send(int64_t first, int count, WorkSource source, cudaStream_t stream, const DeviceBatch** cursor);

  // Call once the rounds are launched.
  void MarkLaunched(cudaStream_t stream);

  // Waits for the rounds last sent, if their scores have not been collected yet.
  absl::Status Collect(ScoreSink sink);

 private:
  DeviceBatch Describe(const Work& work, int64_t index);

  const Examples examples_;
  const std::shared_ptr<const DeviceExamples> copy_;
  const int rows_;
  const int lanes_;
  int capacity_;
  // The parts of the table, in bytes: where the first batch is, the batches, the numbers, and any labels and features.
  int64_t batches_at_, numbers_at_, labels_at_, features_at_;
  // Pinning stalls the whole card, so it is only for tables that hold examples.
  std::shared_ptr<std::byte> host_table_;
  DeviceMemory table_;
  // Faults, which stay once they are set, and then each batch's sums.
  DeviceMemory scores_;
  int score_size_ = 2;
  // A prediction's one batch, and where it goes.
  DeviceMemory outputs_;
  int64_t output_width_ = 0;
  float* host_outputs_ = nullptr;
  const Stream copies_ = NewStream();
  const Event done_;
  int64_t first_round_ = 0;
  std::vector<int> rows_sent_;
};

}  // namespace halyard::cuda
