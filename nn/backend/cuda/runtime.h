// Owners for CUDA's objects. Inside this back end a failed call throws, and Guard turns that into a status at its edge.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace halyard::cuda {

struct Error {
  absl::Status status;
};

void Check(cudaError_t result);

// Runs `body` with the card of that ordinal current.
absl::Status Guard(int ordinal, absl::FunctionRef<void()> body);

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

// Where work competes, that of an urgent stream goes first.
Stream NewStream(bool urgent = false);
// A thread that waits for it sleeps, unless it is to `spin`.
Event NewEvent(bool spin = false);

// Makes `waiter` wait for all that is now in `stream`.
void Follow(cudaStream_t waiter, cudaStream_t stream);

// Zeroed memory from the card's pool, so that neither getting nor freeing it stalls other trials. Free it only once
// no stream uses it.
class DeviceMemory {
 public:
  DeviceMemory() = default;
  explicit DeviceMemory(int64_t bytes);

  template <typename T = std::byte>
  T* get(int64_t byte_offset = 0) const {
    return start_ ? reinterpret_cast<T*>(start_.get() + byte_offset) : nullptr;
  }

 private:
  static void Free(void* start) { cudaFreeAsync(start, cudaStreamPerThread); }
  Owned<std::byte*, Free> start_;
};

// Copies between the host and the card, and waits.
void CopyNow(void* to, const void* from, int64_t bytes);

}  // namespace halyard::cuda
