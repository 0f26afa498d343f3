#include "ps/bfloat16.h"

#include <bit>
#include <cstdint>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ps/bfloat16.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::HWY_NAMESPACE {
namespace {

using Unaligned [[gnu::aligned(1), gnu::may_alias]] = uint16_t;

// Highway's own conversion truncates, which would shrink every variable.
HWY_INLINE uint32_t NarrowBits(float value) {
  constexpr uint32_t kQuietNan = 0x7fc0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return __builtin_isnan(value) ? kQuietNan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

HWY_INLINE float WideValue(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

void Narrow(std::span<const float> values, std::byte* narrow) {
  auto* out = reinterpret_cast<Unaligned*>(narrow);
  const float* in = values.data();
#pragma omp simd
  for (size_t i = 0; i < values.size(); ++i) out[i] = NarrowBits(in[i]);
}

void Widen(const std::byte* narrow, std::span<float> values) {
  const auto* in = reinterpret_cast<const Unaligned*>(narrow);
  float* out = values.data();
#pragma omp simd
  for (size_t i = 0; i < values.size(); ++i) out[i] = WideValue(in[i]);
}

void Round(std::span<const float> values, float* rounded) {
  const float* in = values.data();
#pragma omp simd
  for (size_t i = 0; i < values.size(); ++i) rounded[i] = WideValue(NarrowBits(in[i]));
}

}  // namespace
}  // namespace halyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard {

HWY_EXPORT(Narrow);
HWY_EXPORT(Widen);
HWY_EXPORT(Round);

void NarrowToBfloat16(std::span<const float> values, std::byte* narrow) {
  HWY_DYNAMIC_DISPATCH(Narrow)(values, narrow);
}

void WidenFromBfloat16(const std::byte* narrow, std::span<float> values) {
  HWY_DYNAMIC_DISPATCH(Widen)(narrow, values);
}

void RoundToBfloat16(std::span<const float> values, float* rounded) { HWY_DYNAMIC_DISPATCH(Round)(values, rounded); }

}  // namespace halyard
#endif
