#pragma once

#include <memory>

#include "storage/checkpoint.h"
#include "tensor/shape.h"

namespace halyard {

// Named arrays of floats and tables, from any kind of file.
class Weights {
 public:
  virtual ~Weights() = default;

  virtual std::vector<std::string> Names() const = 0;
  virtual bool IsTable(const std::string& name) const = 0;
  // Of a table, one row's.
  virtual Shape ShapeOf(const std::string& name) const = 0;
  // `indices` is one of the array's Pieces(kPieceFloats).
  virtual absl::Status Read(const std::string& name, Range indices, float* values) const = 0;

  using RowVisitor = std::function<absl::Status(const Key&, std::span<const float>)>;
  // Shows a table's rows, in any order.
  virtual absl::Status ReadRows(const std::string& name, const RowVisitor& visit) const = 0;
  // The same for a matrix, whose rows have the ids 0, 1 and so on.
  absl::Status ReadMatrixRows(const std::string& name, const RowVisitor& visit) const;
};

// A checkpoint's variables, without optimizer state.
std::unique_ptr<Weights> WeightsOf(Checkpoint checkpoint);

}  // namespace halyard
