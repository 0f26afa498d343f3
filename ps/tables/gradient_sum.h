#pragma once

#include "ps/tables/parcel.h"
#include "tensor/key_numbering.h"

namespace halyard {

// A table's sum of squares is kept as so many partial sums, each of rows of about one magnitude. Those add up exactly,
// so a norm does not depend on how the rows are spread over shards and threads.
inline constexpr int kSquareBins = 64;

// One table's gradient for a step: each key's rows, summed in the order of the slots. It keeps its memory between
// steps.
class GradientSum {
 public:
  // Of the keys in one of so many partitions. The slots must outlast its use.
  void Take(std::span<const RowGradients> slots, int table, int width, int partition = 0, int partitions = 1);

  std::span<const Key> keys() const { return numbering_.keys(); }
  std::span<const float* const> rows() const { return rows_; }

  void AddSquares(double* bins) const;

 private:
  int width_ = 0;
  KeyNumbering numbering_;
  // Into a slot, or for a key in several slots into `sums_`.
  std::vector<const float*> rows_;
  std::vector<float*> own_rows_;
  std::vector<float> sums_;
};

}  // namespace halyard
