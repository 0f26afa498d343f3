#include "ps/float_copies.h"

#include <hwy/cache_control.h>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ps/float_copies.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// In the functions below, `d` is a tag of floats: a whole vector, or one lane at a span's ends.
constexpr hn::ScalableTag<float> kWhole;
constexpr hn::CappedTag<float, 1> kOne;

// Each lane's upper half is its bfloat16. Highway's own conversion truncates, which would shrink every variable.
template <typename D>
HWY_INLINE auto RoundedBits(D d, const float* values) {
  const hn::RebindToUnsigned<D> words;
  const auto value = hn::LoadU(d, values);
  const auto bits = hn::BitCast(words, value);
  const auto rounded = bits + hn::Set(words, 0x7fff) + (hn::ShiftRight<16>(bits) & hn::Set(words, 1));
  return hn::IfThenElse(hn::RebindMask(words, hn::IsNaN(value)), hn::Set(words, 0x7fc00000), rounded);
}

// Sets the values from position i on to `make(d, i)`.
template <typename Make>
HWY_INLINE void Fill(std::span<float> values, Stores stores, const Make& make) {
  const size_t lanes = hn::Lanes(kWhole);
  float* const out = values.data();
  const size_t unaligned = -reinterpret_cast<uintptr_t>(out) / sizeof(float) % lanes;
  size_t i = 0;
  for (; i < values.size() && i < unaligned; ++i) hn::StoreU(make(kOne, i), kOne, out + i);
  if (stores == Stores::kPastCache) {
    for (; i + lanes <= values.size(); i += lanes) hn::Stream(make(kWhole, i), kWhole, out + i);
  }
  for (; i + lanes <= values.size(); i += lanes) hn::Store(make(kWhole, i), kWhole, out + i);
  for (; i < values.size(); ++i) hn::StoreU(make(kOne, i), kOne, out + i);
}

void Copy(const std::byte* wide, std::span<float> values, Stores stores) {
  const auto* in = reinterpret_cast<const uint8_t*>(wide);
  Fill(values, stores, [in](auto d, size_t i) HWY_ATTR {
    return hn::LoadU(d, reinterpret_cast<const float*>(in + i * sizeof(float)));
  });
}

void Widen(const std::byte* narrow, std::span<float> values, Stores stores) {
  const auto* in = reinterpret_cast<const uint16_t*>(narrow);
  Fill(values, stores, [in](auto d, size_t i) HWY_ATTR {
    const hn::RebindToUnsigned<decltype(d)> words;
    const hn::Rebind<uint16_t, decltype(d)> halves;
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(halves, in + i))));
  });
}

void Round(std::span<const float> values, float* rounded, Stores stores) {
  Fill({rounded, values.size()}, stores, [in = values.data()](auto d, size_t i) HWY_ATTR {
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::ShiftRight<16>(RoundedBits(d, in + i))));
  });
}

void Narrow(std::span<const float> values, std::byte* narrow) {
  const auto store = [in = values.data(), out = reinterpret_cast<uint16_t*>(narrow)](auto d, size_t i) HWY_ATTR {
    const hn::RebindToSigned<decltype(d)> words;
    const hn::Rebind<uint16_t, decltype(d)> halves;
    hn::StoreU(hn::DemoteTo(halves, hn::BitCast(words, hn::ShiftRight<16>(RoundedBits(d, in + i)))), halves, out + i);
  };
  size_t i = 0;
  for (; i + hn::Lanes(kWhole) <= values.size(); i += hn::Lanes(kWhole)) store(kWhole, i);
  for (; i < values.size(); ++i) store(kOne, i);
}

}  // namespace
}  // namespace halyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard {

HWY_EXPORT(Copy);
void CopyFloats(const std::byte* wide, std::span<float> values, Stores stores) {
  HWY_DYNAMIC_DISPATCH(Copy)(wide, values, stores);
}

HWY_EXPORT(Widen);
void WidenFromBfloat16(const std::byte* narrow, std::span<float> values, Stores stores) {
  HWY_DYNAMIC_DISPATCH(Widen)(narrow, values, stores);
}

HWY_EXPORT(Narrow);
void NarrowToBfloat16(std::span<const float> values, std::byte* narrow) {
  HWY_DYNAMIC_DISPATCH(Narrow)(values, narrow);
}

HWY_EXPORT(Round);
void RoundToBfloat16(std::span<const float> values, float* rounded, Stores stores) {
  HWY_DYNAMIC_DISPATCH(Round)(values, rounded, stores);
}

void FinishStores() { hwy::FlushStream(); }

}  // namespace halyard
#endif
