#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace halyard {

inline bool AllFinite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace halyard
