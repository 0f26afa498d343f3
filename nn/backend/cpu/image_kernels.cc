#include <algorithm>

#include "nn/backend/cpu/kernels.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/backend/cpu/image_kernels.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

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

struct Average {
  template <typename D>
  HWY_INLINE void operator()(D d, const Site& site) const {
    auto sum = hn::Zero(d);
    for (int row = 0; row < site.height; ++row) {
      for (int column = 0; column < site.width; ++column) {
        sum = hn::Add(sum, hn::LoadU(d, x + site.large + row * site.row_stride + column * site.column_stride));
      }
    }
    hn::StoreU(hn::Mul(sum, hn::Set(d, 1.0F / (site.height * site.width))), d, y + site.pooled);
  }
  const float* x;
  float* y;
};

struct Spread {
  template <typename D>
  HWY_INLINE void operator()(D d, const Site& site) const {
    const auto share = hn::Mul(hn::LoadU(d, dy + site.pooled), hn::Set(d, 1.0F / (site.height * site.width)));
    for (int row = 0; row < site.height; ++row) {
      for (int column = 0; column < site.width; ++column) {
        float* at = dx + site.large + row * site.row_stride + column * site.column_stride;
        hn::StoreU(hn::Add(hn::LoadU(d, at), share), d, at);
      }
    }
  }
  const float* dy;
  float* dx;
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

void AverageImage(const Window& window, int block, const float* x, float* y) {
  ForEachWindow(window, block, Average{x, y});
}

void SpreadImage(const Window& w, const float* dy, float* dx) {
  std::fill_n(dx, int64_t{w.y.in} * w.x.in * w.in_channels, 0.0F);
  ForEachWindow(w, w.in_channels, Spread{dy, dx});
}

// Visits as many channels at once as a vector holds, with the place of their first pixel.
template <typename Visit>
HWY_INLINE void ForEachChannel(const ChannelLayout& layout, const Visit& visit) {
  const hn::CappedTag<float, 16> wide;
  for (int channel = 0, done = 0; channel < layout.channels; channel += done) {
    const int inside = channel % layout.block;
    const int64_t first = (channel - inside) * layout.pixels + inside;
    done = layout.block - inside >= hn::Lanes(wide) ? hn::Lanes(wide) : 1;
    done > 1 ? visit(wide, channel, first) : visit(hn::CappedTag<float, 1>(), channel, first);
  }
}

struct ChannelSums {
  template <typename D>
  HWY_INLINE void operator()(D d, int channel, int64_t at) const {
    const auto mean = means != nullptr ? hn::LoadU(d, means + channel) : hn::Zero(d);
    auto sum = hn::Zero(d);
    auto products = hn::Zero(d);
    for (int64_t pixel = 0; pixel < layout.pixels; ++pixel, at += layout.block) {
      const auto centred = hn::Sub(hn::LoadU(d, x + at), mean);
      const auto term = dy != nullptr ? hn::LoadU(d, dy + at) : centred;
      sum = hn::Add(sum, term);
      products = hn::MulAdd(term, centred, products);
    }
    hn::StoreU(sum, d, sums + channel);
    hn::StoreU(products, d, sums + layout.channels + channel);
  }
  ChannelLayout layout;
  const float *x, *dy, *means;
  float* sums;
};

struct ChannelMapping {
  template <typename D>
  HWY_INLINE void operator()(D d, int channel, int64_t at) const {
    const auto mean = hn::LoadU(d, maps + channel);
    const auto x_scale = hn::LoadU(d, maps + layout.channels + channel);
    const auto dy_scale = hn::LoadU(d, maps + 2 * layout.channels + channel);
    const auto shift = hn::LoadU(d, maps + 3 * layout.channels + channel);
    for (int64_t pixel = 0; pixel < layout.pixels; ++pixel, at += layout.block) {
      const auto mapped = hn::MulAdd(hn::Sub(hn::LoadU(d, x + at), mean), x_scale, shift);
      hn::StoreU(dy != nullptr ? hn::MulAdd(hn::LoadU(d, dy + at), dy_scale, mapped) : mapped, d, out + at);
    }
  }
  ChannelLayout layout;
  const float *x, *dy, *maps;
  float* out;
};

void SumImage(const ChannelLayout& layout, const float* x, const float* dy, const float* means, float* sums) {
  ForEachChannel(layout, ChannelSums{layout, x, dy, means, sums});
}

void MapImage(const ChannelLayout& layout, const float* x, const float* dy, const float* maps, float* out) {
  ForEachChannel(layout, ChannelMapping{layout, x, dy, maps, out});
}

}  // namespace
}  // namespace halyard::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard::cpu {

HWY_EXPORT(PoolImage);
void MaxPool(const Window& window, int block, const float* x, float* y, uint16_t* choices) {
  HWY_DYNAMIC_DISPATCH(PoolImage)(window, block, x, y, choices);
}

HWY_EXPORT(UnpoolImage);
void MaxPoolGradient(const Window& window, int block, const float* dy, const uint16_t* choices, float* dx) {
  HWY_DYNAMIC_DISPATCH(UnpoolImage)(window, block, dy, choices, dx);
}

HWY_EXPORT(AverageImage);
void AveragePool(const Window& window, int block, const float* x, float* y) {
  HWY_DYNAMIC_DISPATCH(AverageImage)(window, block, x, y);
}

HWY_EXPORT(SpreadImage);
void AveragePoolGradient(const Window& window, const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(SpreadImage)(window, dy, dx);
}

HWY_EXPORT(SumImage);
void SumChannels(const ChannelLayout& layout, const float* x, const float* dy, const float* means, float* sums) {
  HWY_DYNAMIC_DISPATCH(SumImage)(layout, x, dy, means, sums);
}

HWY_EXPORT(MapImage);
void MapChannels(const ChannelLayout& layout, const float* x, const float* dy, const float* maps, float* out) {
  HWY_DYNAMIC_DISPATCH(MapImage)(layout, x, dy, maps, out);
}

}  // namespace halyard::cpu
#endif
