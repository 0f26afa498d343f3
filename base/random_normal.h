#pragma once

#include <cmath>
#include <numbers>

#include "base/random.h"

namespace halyard {

// With mean 0 and deviation 1, by Box and Muller's method.
inline double RandomNormal(uint64_t key, uint64_t counter) {
  return std::sqrt(-2 * std::log(1 - RandomUnit(key, 2 * counter))) *
         std::cos(2 * std::numbers::pi * RandomUnit(key, 2 * counter + 1));
}

}  // namespace halyard
