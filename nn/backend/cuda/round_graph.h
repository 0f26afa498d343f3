#pragma once

#include <functional>
#include <vector>

#include "nn/backend/cuda/feeder.h"
#include "nn/backend/cuda/launch_list.h"

namespace halyard::cuda {

// A flat buffer of variables on the card.
struct DeviceVariables {
  DeviceVariables(int64_t floats, GpuPrecision precision)
      : size(floats), values(floats * sizeof(float)), rounded(precision == GpuPrecision::kBfloat16 ? floats * 2 : 0) {}

  int64_t size;
  DeviceMemory values;
  // A bfloat16 copy, in that precision.
  DeviceMemory rounded;
};

// One round of a model, in all of its lanes, as one CUDA graph. Create and use it under Guard.
class RoundGraph {
 public:
  // Launches what follows the gradients of positions [begin, end), once they are final in every lane and the pass no
  // longer reads those variables. It is called while the graph is captured, for the flat buffer's parts from the
  // last to the first. `launch.batch` is the first lane's.
  using AfterGradients = std::function<void(const Launch& launch, const float* gradients, int64_t begin, int64_t end)>;

  struct Options {
    int lanes = 1;
    // Rounds that are launched between two looks at the scores.
    int rounds_at_once = 1;
    // Null for a graph with no gradients.
    AfterGradients after_gradients;
  };

  RoundGraph(Card& card, GpuPrecision precision, const Graph& graph, const Examples& examples,
             const DeviceVariables& variables, const Options& options);
  ~RoundGraph();

  cudaStream_t stream() const { return stream_.get(); }
  const float* gradients() const { return gradients_.get<float>(); }

  // While the card runs one set of rounds, the next is prepared. `launched` is called after each set.
  absl::Status Run(int64_t rounds, WorkSource source, ScoreSink sink, absl::FunctionRef<void()> launched = [] {});

 private:
  void Capture(const LaunchList& list, const Lane& first_lane, int64_t arena_bytes, int64_t size,
               const Options& options);

  const Stream stream_ = NewStream(/*urgent=*/true);
  DeviceMemory arenas_;
  DeviceMemory gradients_;
  DeviceMemory class_weights_;
  // The current batch of each lane, and the cursor.
  DeviceMemory current_;
  DeviceMemory cursor_;
  std::vector<std::unique_ptr<Feeder>> feeders_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace halyard::cuda
