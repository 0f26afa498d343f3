// Conversions for the wire. They round to the nearest, ties to even, and keep a NaN a NaN.
#pragma once

#include <cstddef>
#include <span>

namespace halyard {

// `narrow` has two bytes for each value, and need not be aligned.
void NarrowToBfloat16(std::span<const float> values, std::byte* narrow);
void WidenFromBfloat16(const std::byte* narrow, std::span<float> values);

// Both in one. `rounded` may be `values`.
void RoundToBfloat16(std::span<const float> values, float* rounded);

}  // namespace halyard
