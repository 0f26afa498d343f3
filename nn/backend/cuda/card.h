#pragma once

#include <map>
#include <mutex>
#include <string>

#include "nn/backend/cuda/convolutions.h"
#include "nn/backend/cuda/products.h"

namespace halyard::cuda {

// A data set in the card's memory.
struct DeviceExamples {
  DeviceMemory features;
  DeviceMemory labels;
};

// What all of a process's work on one GPU shares. Create and use it under Guard.
class Card {
 public:
  explicit Card(int ordinal);

  int ordinal() const { return ordinal_; }

  // The libraries run only while a graph is compiled and captured, and only under this lock.
  std::mutex& compiling() { return compiling_; }
  Cublas& cublas() { return cublas_; }
  Cudnn& cudnn() { return cudnn_; }

  // Null if the data would take more than half of the free memory, or than HALYARD_GPU_DATA_BYTES. Thread-safe.
  std::shared_ptr<const DeviceExamples> CopyOf(const Examples& examples);

 private:
  const int ordinal_;
  std::mutex compiling_;
  Cublas cublas_;
  Cudnn cudnn_;
  std::mutex copying_;
  std::map<std::string, std::shared_ptr<const DeviceExamples>> data_;
};

inline int64_t FeatureBytes(const Examples& examples) { return examples.row_bytes; }
inline int64_t LabelBytes(const Examples& examples) {
  return examples.labels != nullptr ? examples.label_width * sizeof(float) : 0;
}

}  // namespace halyard::cuda
