// The CUDA back end is a library that is loaded on demand, so that one build runs with and without a driver.
#pragma once

#include <string>
#include <vector>

#include "nn/backend/resident.h"

namespace halyard {

struct GpuInfo {
  // The same in every process that sees the card.
  std::string id;
  std::string name;
  int64_t memory_bytes = 0;
};

enum class GpuPrecision {
  // Matrix products and convolutions round their inputs to TF32, as in Keras.
  kTf32,
  // Activations are bfloat16. Variables, gradients and sums stay float32.
  kBfloat16,
  // No rounding, which lets tests be strict.
  kExact,
};

class GpuDevice : public Device {
 public:
  // Running out of the card's memory is kResourceExhausted, here and in Compile.
  virtual absl::StatusOr<std::unique_ptr<ResidentTrainer>> CompileResident(const ResidentSpec& spec) = 0;

  // Lets the card copy this memory on its own, for as long as the result lives. Copies work without it, but slowly.
  virtual std::shared_ptr<void> Pin(const void* start, int64_t bytes, bool read_only) = 0;
};

class GpuBackend {
 public:
  // kNotFound, saying why, if this machine or this build has no GPU to offer. Thread-safe.
  static absl::StatusOr<GpuBackend*> Load();

  virtual ~GpuBackend() = default;

  // Never empty.
  virtual const std::vector<GpuInfo>& gpus() const = 0;

  // Devices of one card share its context, its copies of data sets and its choices of algorithm. Examples of equal
  // `Examples::identity` must be equal.
  virtual absl::StatusOr<std::unique_ptr<GpuDevice>> Open(int index, GpuPrecision precision) = 0;
};

// The library's one symbol. Its name changes with these interfaces, so a stale library is refused.
#define HALYARD_GPU_ENTRY HalyardOpenGpuBackend2
using GpuEntry = void (*)(absl::StatusOr<GpuBackend*>* result);

}  // namespace halyard
