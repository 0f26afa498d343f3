// Convolutions. This is the only code that knows cuDNN's interface.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "nn/backend/cuda/runtime.h"
#include "nn/backend/gpu.h"

struct cudnnContext;

namespace halyard::cuda {

// Which of a convolution's three operands to compute, or the gradient of, from the other two.
enum class Unknown { kOutput, kInput, kKernel };

// Images are in the graph's order, and the kernel is [out, y, x, in / groups], from which cuDNN infers the groups. All
// have the activations' type.
struct ConvolutionPlan {
  int64_t workspace_bytes = 0;
  std::function<void(cudaStream_t, void* input, void* kernel, void* output, void* workspace)> launch;
};

// One thread at a time.
class Cudnn {
 public:
  // The library's first choice among its deterministic engines, so it is the same in every run. Plans are kept.
  const ConvolutionPlan& Plan(int rows, const Window& window, Unknown unknown, GpuPrecision precision);

 private:
  // Made on first use, which spares other models the time that cuDNN takes to load.
  std::shared_ptr<cudnnContext> handle_;
  std::map<std::vector<int>, ConvolutionPlan> plans_;
};

}  // namespace halyard::cuda
