#include "ps/tables/gradient_sum.h"

#include <bit>

namespace halyard {

void GradientSum::Take(std::span<const RowGradients> slots, int table, int width, int partition, int partitions) {
  width_ = width;
  size_t most = 0;
  for (const RowGradients& slot : slots) most += slot.keys.tables[table].keys.size();
  numbering_.Start(most);
  rows_.clear();
  own_rows_.assign(most, nullptr);
  sums_.resize(std::max(sums_.size(), most / 2 * width));
  float* unused = sums_.data();
  for (const RowGradients& slot : slots) {
    const auto& [keys, first_float] = slot.keys.tables[table];
    for (size_t i = 0; i < keys.size(); ++i) {
      if (keys[i].PartitionAmong(partitions) != partition) continue;
      const float* row = slot.rows + first_float + i * width;
      const uint32_t number = numbering_.NumberOf(keys[i]);
      if (number == rows_.size()) {
        rows_.push_back(row);
        continue;
      }
      float*& sum = own_rows_[number];
      if (sum == nullptr) sum = std::exchange(unused, unused + width);
      const float* before = std::exchange(rows_[number], sum);
#pragma omp simd
      for (int j = 0; j < width; ++j) sum[j] = before[j] + row[j];
    }
  }
}

// A bin's terms are floats with four neighbouring exponents, so a double holds 2^26 of them with no rounding.
void GradientSum::AddSquares(double* bins) const {
  for (const float* row : rows_) {
    float squares = 0;
    for (int j = 0; j < width_; ++j) squares += row[j] * row[j];
    bins[std::bit_cast<uint32_t>(squares) >> 25 & (kSquareBins - 1)] += squares;
  }
}

}  // namespace halyard
