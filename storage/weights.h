#pragma once

#include <memory>

#include "storage/checkpoint.h"
#include "tensor/shape.h"

namespace halyard {

// Named arrays of floats, from any kind of file.
class Weights {
 public:
  virtual ~Weights() = default;

  virtual std::vector<std::string> Names() const = 0;
  virtual Shape ShapeOf(const std::string& name) const = 0;
  // `indices` is one of the array's Pieces(kPieceFloats).
  virtual absl::Status Read(const std::string& name, Range indices, float* values) const = 0;
};

// A checkpoint's variables, without optimizer state.
std::unique_ptr<Weights> WeightsOf(Checkpoint checkpoint);

}  // namespace halyard
