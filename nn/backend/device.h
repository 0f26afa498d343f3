// What a back end offers.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "nn/graph.h"
#include "tensor/examples.h"
#include "tensor/score.h"

namespace halyard {

// The examples of one run of a graph.
struct Batch {
  // Rows of the data set; at most Graph::rows of them.
  std::span<const uint32_t> examples;
  // One over the examples in the whole update, so that slots' gradients need only be summed.
  float gradient_scale = 1;
  // With the first example's place in the epoch, these key dropout.
  uint64_t epoch_key = 0;
  int64_t first_position = 0;
  // A prediction graph writes a row here for each example.
  float* outputs = nullptr;
};

// Bad input that names a fault, if there is one.
absl::Status CheckFaults(const Faults& faults);

// Told during the backward pass that all gradients from this position of the flat buffer on are final.
using GradientsReady = absl::FunctionRef<void(int64_t from)>;

// A compiled graph, with all of its memory. Use it only on the thread that compiled it.
class Program {
 public:
  virtual ~Program() = default;

  // `variables` and `gradients` are flat buffers in the host's memory. An evaluation graph takes no gradients.
  // The batch is added to `score`, which has the model's ScoreSize.
  virtual absl::Status Run(const Batch& batch, const float* variables, float* gradients, GradientsReady ready,
                           Score& score) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  // The device and the memory behind `examples` must outlive the program.
  virtual absl::StatusOr<std::unique_ptr<Program>> Compile(const Graph& graph, const Examples& examples) = 0;
};

}  // namespace halyard
