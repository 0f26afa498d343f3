#pragma once

#include <algorithm>
#include <vector>

#include "absl/types/span.h"

namespace halyard {

// Sums over examples: their number, their loss, and then whatever the model's metrics need. What one batch adds is a
// whole number or a float, so the sums are exact in any order.
struct Score {
  explicit Score(int size = 2) : sums(size) {}

  double& examples() { return sums[0]; }
  double examples() const { return sums[0]; }
  double& loss() { return sums[1]; }
  double loss() const { return sums[1]; }

  void Clear() { std::ranges::fill(sums, 0); }

  // Grows to the other's size.
  void Add(absl::Span<const double> other) {
    if (sums.size() < other.size()) sums.resize(other.size());
    for (size_t i = 0; i < other.size(); ++i) sums[i] += other[i];
  }

  std::vector<double> sums;
};

}  // namespace halyard
