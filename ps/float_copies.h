// Copies of variables and gradients, as they are or through the wire's bfloat16. That rounds to the nearest, ties to
// even, and keeps a NaN a NaN.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace halyard {

// A store past the cache need not first read the line that it replaces, which makes a large copy up to twice as fast.
enum class Stores { kCached, kPastCache };

// For a reader that starts once so many bytes are written.
inline Stores StoresFor(int64_t bytes) { return bytes < (16 << 20) ? Stores::kCached : Stores::kPastCache; }

// No source needs to be aligned, and `narrow` has two bytes for each value.
void CopyFloats(const std::byte* wide, std::span<float> values, Stores stores);
void WidenFromBfloat16(const std::byte* narrow, std::span<float> values, Stores stores);
void NarrowToBfloat16(std::span<const float> values, std::byte* narrow);

// The last two in one. `rounded` may be `values`.
void RoundToBfloat16(std::span<const float> values, float* rounded, Stores stores);

// Stores past the cache are in no order with others, so call this before another thread is told of them.
void FinishStores();

}  // namespace halyard
