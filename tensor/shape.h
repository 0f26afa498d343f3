#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace halyard {

// Row-major dimensions.
using Shape = std::vector<int64_t>;

// The most values in one variable, or in one layer's output for one slot.
inline constexpr int64_t kMaxElements = std::numeric_limits<int32_t>::max();

// Stops growing just above kMaxElements, so it cannot overflow.
template <typename Dimensions>
int64_t ElementCount(const Dimensions& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = std::min(count * std::min(size, kMaxElements + 1), kMaxElements + 1);
  return count;
}

// "(28, 28, 1)"
template <typename Dimensions>
std::string ShapeText(const Dimensions& shape) {
  return absl::StrCat("(", absl::StrJoin(shape, ", "), ")");
}

}  // namespace halyard
