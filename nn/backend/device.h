// What a back end offers.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "nn/graph.h"
#include "tensor/examples.h"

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
};

// Sums over examples. A batch's loss is a float, so that sums of them in a double are exact in any order.
struct Score {
  int64_t examples = 0;
  double loss = 0;
  int64_t correct = 0;

  Score& operator+=(const Score& other) {
    examples += other.examples;
    loss += other.loss;
    correct += other.correct;
    return *this;
  }
};

// Told during the backward pass that all gradients from this position of the flat buffer on are final.
using GradientsReady = absl::FunctionRef<void(int64_t from)>;

// A compiled graph, with all of its memory. Use it only on the thread that compiled it.
class Program {
 public:
  virtual ~Program() = default;

  // `variables` and `gradients` are flat buffers in the host's memory. An evaluation graph takes no gradients.
  virtual absl::StatusOr<Score> Run(const Batch& batch, const float* variables, float* gradients,
                                    GradientsReady ready) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  // The device and the memory behind `examples` must outlive the program.
  virtual absl::StatusOr<std::unique_ptr<Program>> Compile(const Graph& graph, const Examples& examples) = 0;
};

}  // namespace halyard
