#include "nn/backend/cuda/card.h"

#include "absl/strings/numbers.h"

namespace halyard::cuda {

Card::Card(int ordinal) : ordinal_(ordinal) {
  // Freed memory stays with the process, ready for the next trial.
  cudaMemPool_t pool = nullptr;
  Check(cudaDeviceGetDefaultMemPool(&pool, ordinal));
  uint64_t keep = UINT64_MAX;
  Check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep));
}

std::shared_ptr<const DeviceExamples> Card::CopyOf(const Examples& examples) {
  if (examples.changes) return nullptr;
  const std::lock_guard lock(copying_);
  if (const auto kept = data_.find(examples.identity); kept != data_.end()) return kept->second;
  size_t free = 0;
  size_t total = 0;
  Check(cudaMemGetInfo(&free, &total));
  int64_t room = 0;
  if (!absl::SimpleAtoi(absl::NullSafeStringView(std::getenv("HALYARD_GPU_DATA_BYTES")), &room)) room = free / 2;
  const int64_t feature_bytes = examples.count * FeatureBytes(examples);
  const int64_t label_bytes = examples.count * LabelBytes(examples);
  if (feature_bytes + label_bytes > room) return nullptr;
  auto copy = std::make_shared<DeviceExamples>(DeviceExamples{DeviceMemory(feature_bytes), DeviceMemory(label_bytes)});
  CopyNow(copy->features.get(), examples.features, feature_bytes);
  CopyNow(copy->labels.get(), examples.labels, label_bytes);
  if (!examples.identity.empty()) data_[examples.identity] = copy;
  return copy;
}

}  // namespace halyard::cuda
