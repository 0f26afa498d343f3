#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "optim/rules.h"

namespace halyard {

// A shard's values and then its optimizer state. Planes that the rule lacks may be null.
using Planes = std::array<float*, 1 + kMaxStatePlanes>;

// One pass over positions [begin, end) of every array: sums `gradients` in order and applies the rule, at the widest
// vectors that this processor has.
void Update(const UpdateRule& rule, std::span<const float* const> gradients, const Planes& planes, int64_t begin,
            int64_t end);

// Applies the rule to rows of a table, each with its own gradient. A row is `width` values and then as many of each
// plane of state.
void UpdateRows(const UpdateRule& rule, std::span<const float* const> gradients, float* const* rows, int width);

// Sums `gradients` in the same way, and then the squares of that.
double SquaresOfSum(std::span<const float* const> gradients, int64_t begin, int64_t end);

}  // namespace halyard
