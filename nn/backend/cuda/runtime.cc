#include "nn/backend/cuda/runtime.h"

#include "base/text.h"

namespace halyard::cuda {

void Check(cudaError_t result) {
  if (result == cudaSuccess) return;
  cudaGetLastError();
  const std::string message = absl::StrCat("CUDA: ", cudaGetErrorString(result));
  throw Error{result == cudaErrorMemoryAllocation ? absl::ResourceExhaustedError(message) : Failure(message)};
}

absl::Status Guard(int ordinal, absl::FunctionRef<void()> body) {
  try {
    Check(cudaSetDevice(ordinal));
    body();
    return absl::OkStatus();
  } catch (const Error& error) {
    return error.status;
  }
}

Stream NewStream(bool urgent) {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? -1 : 0));
  return Stream(stream);
}

Event NewEvent(bool spin) {
  cudaEvent_t event = nullptr;
  Check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming | (spin ? 0 : cudaEventBlockingSync)));
  return Event(event);
}

void Follow(cudaStream_t waiter, cudaStream_t stream) {
  const Event event = NewEvent();
  Check(cudaEventRecord(event.get(), stream));
  Check(cudaStreamWaitEvent(waiter, event.get()));
}

DeviceMemory::DeviceMemory(int64_t bytes) {
  if (bytes == 0) return;
  void* start = nullptr;
  const cudaError_t result = cudaMallocAsync(&start, bytes, cudaStreamPerThread);
  if (result == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    size_t free = 0;
    size_t total = 0;
    cudaMemGetInfo(&free, &total);
    throw Error{absl::ResourceExhaustedError(absl::StrCat("out of GPU memory: asked for ", ByteSize(bytes), " with ",
                                                          ByteSize(free), " of ", ByteSize(total),
                                                          " free; use a smaller batch or model"))};
  }
  Check(result);
  start_.reset(static_cast<std::byte*>(start));
  Check(cudaMemsetAsync(start, 0, bytes, cudaStreamPerThread));
  Check(cudaStreamSynchronize(cudaStreamPerThread));
}

void CopyNow(void* to, const void* from, int64_t bytes) {
  Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread));
  Check(cudaStreamSynchronize(cudaStreamPerThread));
}

}  // namespace halyard::cuda
