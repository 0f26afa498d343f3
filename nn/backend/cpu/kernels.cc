#include "nn/backend/cpu/kernels.h"

#include <algorithm>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/backend/cpu/kernels.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <bool kGates, bool kDrops, bool kRelu>
void FinishLoop(Finish finish, uint64_t mask_key, const float* in, const float* gate, float* out, uint32_t count) {
  finish.relu = kRelu;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = finish.Apply(in[i], kGates, kGates ? gate[i] : 0, kDrops, mask_key, i);
}

void FinishAny(const Finish& finish, uint64_t mask_key, const float* in, const float* gate, float* out, int64_t count) {
  static constexpr decltype(&FinishLoop<false, false, false>) kLoops[] = {
      FinishLoop<false, false, false>, FinishLoop<false, false, true>, FinishLoop<false, true, false>,
      FinishLoop<false, true, true>,   FinishLoop<true, false, false>, FinishLoop<true, false, true>,
      FinishLoop<true, true, false>,   FinishLoop<true, true, true>};
  kLoops[finish.Gates() * 4 + finish.Drops() * 2 + finish.relu](finish, mask_key, in, gate, out, count);
}

void Widen(const uint8_t* in, float* out, int64_t count) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> ints;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  int64_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    hn::StoreU(hn::ConvertTo(d, hn::PromoteTo(ints, hn::LoadU(bytes, in + i))), d, out + i);
  }
  for (; i < count; ++i) out[i] = in[i];
}

void Accumulate(const float* share, float* sum, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) sum[i] += share[i];
}

void AddRows(const float* matrix, int64_t rows, int64_t columns, int64_t begin, int64_t end, float* sums) {
  std::fill(sums + begin, sums + end, 0.0F);
  for (const float* row = matrix; row != matrix + rows * columns; row += columns) {
    Accumulate(row + begin, sums + begin, end - begin);
  }
}

// The part of a window that lies inside the image, along one axis.
struct Span {
  Span(const Slide& slide, int out)
      : first(std::max(out * slide.stride - slide.pad_before, 0)),
        count(std::min(out * slide.stride - slide.pad_before + slide.size, slide.in) - first) {}
  int first;
  int count;
};

// One window of some channels: where it starts in the large image, and where its result lies in the pooled one.
struct Site {
  int64_t large;
  int64_t pooled;
  int height;
  int width;
  int64_t row_stride;
  int64_t column_stride;
};

struct Pool {
  static constexpr int kFloatsAhead = 2048;

  template <typename D>
  HWY_INLINE void operator()(D d, const Site& site) const {
    const hn::RebindToSigned<D> ints;
    auto best = hn::LoadU(d, x + site.large);
    auto choice = hn::Zero(ints);
    for (int row = 0, number = 0; row < site.height; ++row) {
      for (int column = 0; column < site.width; ++column, ++number) {
        const float* at = x + site.large + row * site.row_stride + column * site.column_stride;
        // Winograd's output bypasses the caches, and the processor does not foresee reads that alternate between rows.
        __builtin_prefetch(at + kFloatsAhead);
        const auto value = hn::LoadU(d, at);
        const auto better = hn::Gt(value, best);
        best = hn::IfThenElse(better, value, best);
        choice = hn::IfThenElse(hn::RebindMask(ints, better), hn::Set(ints, number), choice);
      }
    }
    hn::StoreU(best, d, y + site.pooled);
    const hn::Rebind<uint16_t, D> shorts;
    hn::StoreU(hn::DemoteTo(shorts, choice), shorts, choices + site.pooled);
  }
  const float* x;
  float* y;
  uint16_t* choices;
};

struct Unpool {
  template <typename D>
  HWY_INLINE void operator()(D d, const Site& site) const {
    const hn::RebindToSigned<D> ints;
    const auto gradient = hn::LoadU(d, dy + site.pooled);
    const auto choice = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<uint16_t, D>(), choices + site.pooled));
    for (int row = 0, number = 0; row < site.height; ++row) {
      for (int column = 0; column < site.width; ++column, ++number) {
        float* at = dx + site.large + row * site.row_stride + column * site.column_stride;
        const auto share = hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(choice, hn::Set(ints, number))), gradient);
        hn::StoreU(adds ? hn::Add(hn::LoadU(d, at), share) : share, d, at);
      }
    }
  }
  const float* dy;
  const uint16_t* choices;
  float* dx;
  bool adds;
};

template <typename Visit>
HWY_INLINE void ForEachWindow(const Window w, int block, const Visit visit) {
  const hn::CappedTag<float, 16> wide;
  for (int first = 0; first < w.in_channels; first += block) {
    const int channels = std::min(block, w.in_channels - first);
    for (int y = 0; y < w.y.out; ++y) {
      const Span rows(w.y, y);
      for (int x = 0; x < w.x.out; ++x) {
        const Span columns(w.x, x);
        Site site = {int64_t{first} * w.y.in * w.x.in + (int64_t{rows.first} * w.x.in + columns.first) * block,
                     (int64_t{y} * w.x.out + x) * w.in_channels + first,
                     rows.count,
                     columns.count,
                     int64_t{w.x.in} * block,
                     block};
        for (int left = channels, done = 0; left > 0; left -= done, site.large += done, site.pooled += done) {
          done = left >= hn::Lanes(wide) ? hn::Lanes(wide) : 1;
          done > 1 ? visit(wide, site) : visit(hn::CappedTag<float, 1>(), site);
        }
      }
    }
  }
}

void PoolImage(const Window& window, int block, const float* x, float* y, uint16_t* choices) {
  ForEachWindow(window, block, Pool{x, y, choices});
}

void UnpoolImage(const Window& w, int block, const float* dy, const uint16_t* choices, float* dx) {
  const auto tiles = [](const Slide& s) { return s.size == s.stride && s.out * s.size == s.in; };
  // When the windows cover each value exactly once, there is nothing to clear and add to.
  const bool adds = !tiles(w.y) || !tiles(w.x) || w.in_channels % block != 0;
  if (adds) std::fill_n(dx, int64_t{w.y.in} * w.x.in * RoundUp(w.in_channels, block), 0.0F);
  ForEachWindow(w, block, Unpool{dy, choices, dx, adds});
}

}  // namespace
}  // namespace halyard::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard::cpu {

HWY_EXPORT(FinishAny);
HWY_EXPORT(Widen);
HWY_EXPORT(Accumulate);
HWY_EXPORT(AddRows);
HWY_EXPORT(PoolImage);
HWY_EXPORT(UnpoolImage);

void ApplyFinish(const Finish& finish, uint64_t mask_key, const float* in, const float* gate, float* out,
                 int64_t count) {
  HWY_DYNAMIC_DISPATCH(FinishAny)(finish, mask_key, in, gate, out, count);
}

void BytesToFloats(const uint8_t* in, float* out, int64_t count) { HWY_DYNAMIC_DISPATCH(Widen)(in, out, count); }

void AddInto(const float* share, float* sum, int64_t count) { HWY_DYNAMIC_DISPATCH(Accumulate)(share, sum, count); }

void SumColumns(const float* matrix, int64_t rows, int64_t columns, int64_t begin, int64_t end, float* sums) {
  HWY_DYNAMIC_DISPATCH(AddRows)(matrix, rows, columns, begin, end, sums);
}

void MaxPool(const Window& window, int block, const float* x, float* y, uint16_t* choices) {
  HWY_DYNAMIC_DISPATCH(PoolImage)(window, block, x, y, choices);
}

void MaxPoolGradient(const Window& window, int block, const float* dy, const uint16_t* choices, float* dx) {
  HWY_DYNAMIC_DISPATCH(UnpoolImage)(window, block, dy, choices, dx);
}

}  // namespace halyard::cpu
#endif
