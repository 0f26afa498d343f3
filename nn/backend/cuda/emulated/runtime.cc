// The calls of CUDA's runtime that the back end makes. All work is done in the order that it was asked for, so streams
// and events mean nothing here.
#include "nn/backend/cuda/emulated/runtime.h"

#include <cuda_runtime_api.h>

#include <cstring>
#include <mutex>
#include <vector>

#include "nn/backend/gpu.h"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

constexpr size_t kCardBytes = size_t{4} << 30;
thread_local CUgraph_st* capturing = nullptr;

}  // namespace

void halyard::cuda::emulated::Submit(std::function<void()> work) {
  if (capturing != nullptr) return capturing->work.push_back(std::move(work));
  static std::mutex card;
  const std::lock_guard lock(card);
  work();
}

extern "C" void HALYARD_GPU_ENTRY(absl::StatusOr<halyard::GpuBackend*>* result);

absl::StatusOr<halyard::GpuBackend*> halyard::GpuBackend::Load() {
  static absl::StatusOr<GpuBackend*> backend;
  if (!backend.ok()) HALYARD_GPU_ENTRY(&backend);
  return backend;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
  *card = {.name = "Emulated card", .totalGlobalMem = kCardBytes, .major = 9};
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "emulated error"; }

cudaError_t cudaMallocAsync(void** start, size_t bytes, cudaStream_t) {
  return bytes > kCardBytes ? cudaErrorMemoryAllocation : cudaMallocHost(start, bytes);
}
cudaError_t cudaMallocHost(void** start, size_t bytes) { return *start = std::malloc(bytes), cudaSuccess; }
cudaError_t cudaFreeAsync(void* start, cudaStream_t) { return cudaFreeHost(start); }
cudaError_t cudaFreeHost(void* start) { return std::free(start), cudaSuccess; }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return *free = *total = kCardBytes, cudaSuccess; }
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  return std::memcpy(to, from, bytes), cudaSuccess;
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) {
  return std::memset(to, value, bytes), cudaSuccess;
}
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t*, int) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaHostRegister(void*, size_t, unsigned) { return cudaSuccess; }
cudaError_t cudaHostUnregister(void*) { return cudaSuccess; }

cudaError_t cudaStreamBeginCapture(cudaStream_t, cudaStreamCaptureMode) {
  return capturing = new CUgraph_st, cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t* graph) {
  return *graph = std::exchange(capturing, nullptr), cudaSuccess;
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  return *executable = new CUgraphExec_st{*graph}, cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t) {
  for (const auto& work : executable->work) halyard::cuda::emulated::Submit(work);
  return cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return delete executable, cudaSuccess; }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t*, unsigned, int) { return cudaSuccess; }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventRecordWithFlags(cudaEvent_t, cudaStream_t, unsigned) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
