#include "nn/backend/cuda/feeder.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace halyard::cuda {
namespace {

constexpr int64_t kMostTableBytes = 32 << 20;
constexpr int64_t kAlignment = 256;
constexpr int64_t kFaultDoubles = sizeof(Faults) / sizeof(double);

std::shared_ptr<std::byte> HostMemory(int64_t bytes, bool pinned) {
  if (!pinned) return {new std::byte[bytes](), std::default_delete<std::byte[]>()};
  void* start = nullptr;
  Check(cudaMallocHost(&start, bytes));
  return {static_cast<std::byte*>(start), cudaFreeHost};
}

}  // namespace

Feeder::Feeder(const Graph& graph, const Examples& examples, std::shared_ptr<const DeviceExamples> copy, int lanes,
               int most_rounds)
    : examples_(examples),
      copy_(std::move(copy)),
      rows_(graph.rows),
      lanes_(lanes),
      done_(NewEvent(/*spin=*/most_rounds == 1)) {
  const int rows = rows_;
  for (const Op& op : graph.ops) {
    if (const auto* objective = op.As<Objective>()) score_size_ = objective->score_size;
    if (op.Is<op::Output>()) output_width_ = graph.tensors[op.in[0]].size / rows;
  }
  outputs_ = DeviceMemory(rows * output_width_ * sizeof(float));
  const int64_t label_bytes = copy_ ? 0 : LabelBytes(examples);
  const int64_t feature_bytes = copy_ ? 0 : FeatureBytes(examples);
  capacity_ = std::clamp<int64_t>(
      kMostTableBytes / (int64_t{rows} * lanes * (sizeof(uint32_t) + label_bytes + feature_bytes)), 1, most_rounds);
  const int64_t batches = int64_t{capacity_} * lanes;
  batches_at_ = kAlignment;
  numbers_at_ = RoundUp<int64_t>(batches_at_ + batches * sizeof(DeviceBatch), kAlignment);
  labels_at_ = RoundUp<int64_t>(numbers_at_ + batches * rows * sizeof(uint32_t), kAlignment);
  features_at_ = RoundUp(labels_at_ + batches * rows * label_bytes, kAlignment);
  const int64_t bytes = features_at_ + batches * rows * feature_bytes;
  host_table_ = HostMemory(bytes, /*pinned=*/!copy_);
  table_ = DeviceMemory(bytes);
  scores_ = DeviceMemory((kFaultDoubles + batches * score_size_) * sizeof(double));
  *reinterpret_cast<const DeviceBatch**>(host_table_.get()) = table_.get<DeviceBatch>(batches_at_);
}

DeviceBatch Feeder::Describe(const Work& work, int64_t index) {
  const std::span<const uint32_t> chosen = work.batch.examples;
  host_outputs_ = work.batch.outputs;
  const int64_t first_row = index * rows_;
  uint32_t* numbers = reinterpret_cast<uint32_t*>(host_table_.get() + numbers_at_) + first_row;
  if (copy_) {
    std::ranges::copy(chosen, numbers);
  } else {
    std::iota(numbers, numbers + chosen.size(), first_row);
    const auto gather = [&](const void* from, int64_t bytes, int64_t at) {
      for (size_t row = 0; row < chosen.size() && bytes > 0; ++row) {
        std::memcpy(host_table_.get() + at + (first_row + row) * bytes,
                    static_cast<const std::byte*>(from) + chosen[row] * bytes, bytes);
      }
    };
    gather(examples_.labels, LabelBytes(examples_), labels_at_);
    gather(examples_.features, FeatureBytes(examples_), features_at_);
  }
  return {.features = copy_ ? copy_->features.get() : table_.get(features_at_),
          .labels = copy_ ? copy_->labels.get<float>() : table_.get<float>(labels_at_),
          .examples = table_.get<uint32_t>(numbers_at_) + first_row,
          .score = scores_.get<double>() + kFaultDoubles + index * score_size_,
          .faults = scores_.get<Faults>(),
          .outputs = outputs_.get<float>(),
          .row_bytes = examples_.row_bytes,
          .epoch_key = work.batch.epoch_key,
          .first_position = work.batch.first_position,
          .rows = static_cast<int>(chosen.size()),
          .gradient_scale = work.batch.gradient_scale,
          .rule = work.rule};
}

void Feeder::Send(int64_t first, int count, WorkSource source, cudaStream_t stream, const DeviceBatch** cursor) {
  first_round_ = first;
  rows_sent_.resize(count * lanes_);
  auto* batches = reinterpret_cast<DeviceBatch*>(host_table_.get() + batches_at_);
  for (int index = 0; index < count * lanes_; ++index) {
    batches[index] = Describe(source(first + index / lanes_, index % lanes_), index);
    rows_sent_[index] = batches[index].rows;
  }
  const int64_t bytes = features_at_ + (copy_ ? 0 : int64_t{count} * lanes_ * rows_ * FeatureBytes(examples_));
  Check(cudaMemcpyAsync(table_.get(), host_table_.get(), bytes, cudaMemcpyHostToDevice, copies_.get()));
  Follow(stream, copies_.get());
  Check(cudaMemcpyAsync(static_cast<void*>(cursor), table_.get(), sizeof(void*), cudaMemcpyDeviceToDevice, stream));
}

void Feeder::MarkLaunched(cudaStream_t stream) { Check(cudaEventRecord(done_.get(), stream)); }

absl::Status Feeder::Collect(ScoreSink sink) {
  const std::vector<int> rows = std::exchange(rows_sent_, {});
  if (rows.empty()) return absl::OkStatus();
  Check(cudaEventSynchronize(done_.get()));
  std::vector<double> sums(kFaultDoubles + rows.size() * score_size_);
  CopyNow(sums.data(), scores_.get(), sums.size() * sizeof(double));
  Faults faults;
  std::memcpy(static_cast<void*>(&faults), sums.data(), sizeof faults);
  RETURN_IF_ERROR(CheckFaults(faults));
  if (output_width_ > 0) {
    CopyNow(host_outputs_, outputs_.get(), rows[0] * output_width_ * sizeof(float));
    return absl::OkStatus();
  }
  Score score(score_size_);
  for (size_t i = 0; i < rows.size(); ++i) {
    std::copy_n(&sums[kFaultDoubles + i * score_size_], score_size_, score.sums.begin());
    if (rows[i] > 0) RETURN_IF_ERROR(sink(first_round_ + i / lanes_, i % lanes_, score));
  }
  return absl::OkStatus();
}

}  // namespace halyard::cuda
