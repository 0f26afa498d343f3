#include <algorithm>
#include <array>
#include <numeric>

#include "nn/backend/cpu/winograd.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/backend/cpu/winograd_kernels.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::cpu::HWY_NAMESPACE {
namespace {

// The kernels keep arrays of vectors in registers, which takes wide vectors of a fixed size.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> d;
using Vector = decltype(hn::Zero(d));
template <int kCount>
using Vectors = std::array<Vector, kCount>;

constexpr int kBlock = hn::MaxLanes(d);
constexpr int kSumRegisters = kBlock == 16 ? 24 : 12;
// A transformed tile of one channel block is [point][channel], and scratch space is [channel block][tile] of those.
constexpr int kTileFloats = Winograd::kPoints * kBlock;

HWY_INLINE Vector Times(float factor, Vector v) { return hn::Mul(hn::Set(d, factor), v); }
HWY_INLINE Vector Plus(Vector sum, float factor, Vector v) { return hn::MulAdd(hn::Set(d, factor), v, sum); }

// The transforms along one axis, for the points 0, 1, -1, 2, -2 and infinity. Each gradient's is a transpose.
struct OfInput {
  static constexpr int kIn = 6, kOut = 6;
  static HWY_INLINE Vectors<6> Apply(const Vectors<6>& v) {
    const Vector a = Plus(v[4], -4, v[2]), b = Plus(v[3], -4, v[1]), c = v[4] - v[2], e = v[3] - v[1];
    return {Plus(Plus(v[4], -5, v[2]), 4, v[0]), a + b, a - b, Plus(c, 2, e), Plus(c, -2, e),
            Plus(Plus(v[5], -5, v[3]), 4, v[1])};
  }
};

struct OfKernel {
  static constexpr int kIn = 3, kOut = 6;
  static HWY_INLINE Vectors<6> Apply(const Vectors<3>& v) {
    const Vector a = Times(-1.0F / 6, v[0] + v[2]), b = Plus(Times(1.0F / 6, v[2]), 1.0F / 24, v[0]);
    return {Times(0.25F, v[0]),       Plus(a, -1.0F / 6, v[1]),  Plus(a, 1.0F / 6, v[1]),
            Plus(b, 1.0F / 12, v[1]), Plus(b, -1.0F / 12, v[1]), v[2]};
  }
};

struct ToKernelGradient {
  static constexpr int kIn = 6, kOut = 3;
  static HWY_INLINE Vectors<3> Apply(const Vectors<6>& v) {
    const Vector a = Times(-1.0F / 6, v[1] + v[2]), b = v[3] + v[4];
    return {Plus(Plus(a, 0.25F, v[0]), 1.0F / 24, b), Plus(Times(1.0F / 6, v[2] - v[1]), 1.0F / 12, v[3] - v[4]),
            Plus(a + v[5], 1.0F / 6, b)};
  }
};

struct ToOutput {
  static constexpr int kIn = 6, kOut = 4;
  static HWY_INLINE Vectors<4> Apply(const Vectors<6>& v) {
    const Vector a = v[1] + v[2], b = v[1] - v[2], c = v[3] + v[4], e = v[3] - v[4];
    return {v[0] + a + c, Plus(b, 2, e), Plus(a, 4, c), Plus(b + v[5], 8, e)};
  }
};

struct OfOutputGradient {
  static constexpr int kIn = 4, kOut = 6;
  static HWY_INLINE Vectors<6> Apply(const Vectors<4>& v) {
    const Vector a = v[0] + v[2], b = v[1] + v[3], c = Plus(v[0], 4, v[2]), e = Plus(v[1], 4, v[3]);
    return {v[0], a + b, a - b, Plus(c, 2, e), Plus(c, -2, e), v[3]};
  }
};

// Along both axes. `from.Column` fills in a column and `to.Row` takes a row.
template <typename Axis, typename From, typename To>
HWY_INLINE void Transform(const From& from, const To& to) {
  std::array<Vectors<Axis::kIn>, Axis::kOut> rows;
#pragma GCC unroll 6
  for (int x = 0; x < Axis::kIn; ++x) {
    const Vectors<Axis::kOut> column = Axis::Apply(from.Column(x));
#pragma GCC unroll 6
    for (int y = 0; y < Axis::kOut; ++y) rows[y][x] = column[y];
  }
#pragma GCC unroll 6
  for (int y = 0; y < Axis::kOut; ++y) to.Row(y, Axis::Apply(rows[y]));
}

// A square of vectors in row-major order, each `stride` floats after the last.
template <int kSize, typename Float>
struct Square {
  HWY_INLINE Vectors<kSize> Column(int x) const {
    Vectors<kSize> column;
#pragma GCC unroll 6
    for (int y = 0; y < kSize; ++y) column[y] = hn::LoadU(d, first + (y * kSize + x) * stride);
    return column;
  }
  HWY_INLINE void Row(int y, const Vectors<kSize>& row) const {
#pragma GCC unroll 6
    for (int x = 0; x < kSize; ++x) hn::StoreU(row[x], d, first + (y * kSize + x) * stride);
  }
  Float* first;
  int64_t stride = kBlock;
};

// A tile's example, and its first pixel in the output.
struct Tile {
  Tile(const Window& w, int64_t index) : height(w.y.out), width(w.x.out) {
    const int across = DivideUp(width, 4), down = DivideUp(height, 4);
    x = index % across * 4, y = index / across % down * 4, example = index / across / down;
  }
  HWY_INLINE void Advance() {
    if ((x += 4) < width) return;
    x = 0;
    if ((y += 4) >= height) y = 0, ++example;
  }
  int height, width, x, y;
  int64_t example;
};

// A batch of images, and how far up and left of a tile's first pixel its patch starts.
struct Images {
  static Images In(const Window& w) { return {w.y.in, w.x.in, w.in_channels / kBlock, w.y.pad_before, w.x.pad_before}; }
  static Images Out(const Window& w) { return {w.y.out, w.x.out, w.out_channels / kBlock, 0, 0}; }

  int64_t plane() const { return int64_t{height} * width * kBlock; }
  // Where a patch starts, which may be outside the image.
  int64_t At(const Tile& tile, int block) const {
    return (tile.example * blocks + block) * plane() + (int64_t{tile.y - up} * width + tile.x - left) * kBlock;
  }

  int height, width, blocks, up, left;
};

// Part of one channel block of an image, with zeros outside it.
template <int kSize>
struct Patch {
  HWY_INLINE Patch(const Images& images, const float* values, const Tile& tile, int block)
      : first_x(tile.x - images.left), width(images.width) {
    static constexpr float kZeros[2 * kSize * kBlock] = {};
    const int64_t start = images.At(tile, block) - std::min(first_x, 0) * kBlock;
#pragma GCC unroll 6
    for (int y = 0; y < kSize; ++y) {
      const bool inside = static_cast<unsigned>(tile.y - images.up + y) < images.height;
      rows[y] = inside ? values + start + int64_t{y} * width * kBlock : kZeros;
    }
  }
  HWY_INLINE Vectors<kSize> Column(int x) const {
    Vectors<kSize> column;
    const bool inside = static_cast<unsigned>(first_x + x) < width;
    const int at = (x + std::min(first_x, 0)) * kBlock;
#pragma GCC unroll 6
    for (int y = 0; y < kSize; ++y) column[y] = inside ? hn::LoadU(d, rows[y] + at) : hn::Zero(d);
    return column;
  }
  // Each row's first pixel that is not left of the image.
  const float* rows[kSize];
  int first_x, width;
};

// Stores the part of a tile that is inside the image.
struct Result {
  HWY_INLINE void Row(int y, const Vectors<4>& row) const {
    if (y >= height) return;
#pragma GCC unroll 4
    for (int x = 0; x < 4; ++x) {
      if (x >= width) break;
      const int64_t at = first + y * row_floats + x * kBlock;
      Vector value = row[x] + bias;
      if (tail.addend != nullptr) value = value + hn::LoadU(d, tail.addend + at);
      if (tail.relu) value = hn::IfThenZeroElse(hn::Lt(value, hn::Zero(d)), value);
      if (tail.gate != nullptr) value = hn::IfThenElseZero(hn::Gt(hn::LoadU(d, tail.gate + at), hn::Zero(d)), value);
      hn::StoreU(value, d, image + at);
    }
  }
  Vector bias;
  WinogradTail tail;
  float* image;
  int64_t first, row_floats;
  int height, width;
};

template <typename Axis>
HWY_NOINLINE void TransformTiles(const Images images, const float* values, Tile tile, int count, int capacity,
                                 float* out) {
  for (int i = 0; i < count; ++i, tile.Advance()) {
    for (int block = 0; block < images.blocks; ++block) {
      Transform<Axis>(Patch<Axis::kIn>(images, values, tile, block),
                      Square<6, float>{out + (block * capacity + i) * kTileFloats});
    }
  }
}

HWY_NOINLINE void StoreTiles(const Images images, const float* products, Tile tile, int count, int capacity,
                             const WinogradTail tail, float* y) {
  for (int i = 0; i < count; ++i, tile.Advance()) {
    for (int block = 0; block < images.blocks; ++block) {
      Transform<ToOutput>(
          Square<6, const float>{products + (block * capacity + i) * kTileFloats},
          Result{tail.bias != nullptr ? hn::LoadU(d, tail.bias + block * kBlock) : hn::Zero(d), tail, y,
                 images.At(tile, block), images.width * kBlock, images.height - tile.y, images.width - tile.x});
    }
  }
}

// Rows x Columns sums that stay in registers, of scalars times vectors.
template <int kRows, int kColumns>
struct Sums {
  HWY_INLINE Sums() {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kColumns; ++i) sums[i] = hn::Zero(d);
  }
  HWY_INLINE void Add(const float* scalars, int scalar_stride, const float* vectors, int vector_stride) {
    Vectors<kColumns> loaded;
#pragma GCC unroll 4
    for (int column = 0; column < kColumns; ++column) loaded[column] = hn::LoadU(d, vectors + column * vector_stride);
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kColumns; ++i) {
      sums[i] = hn::MulAdd(hn::Set(d, scalars[i / kColumns * scalar_stride]), loaded[i % kColumns], sums[i]);
    }
  }
  HWY_INLINE void Store(bool adds, float* out, int row_stride, int column_stride) const {
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kColumns; ++i) {
      float* at = out + i / kColumns * row_stride + i % kColumns * column_stride;
      hn::StoreU(adds ? sums[i] + hn::LoadU(d, at) : sums[i], d, at);
    }
  }
  Vector sums[kRows * kColumns];
};

// Asks for the memory that the transforms will need next, a little at each point, while the products keep the
// processor busy.
class Lookahead {
 public:
  // The rows of the images that tiles [first, first + count) add to those of the tiles before them.
  HWY_INLINE void Want(const Window& w, const Images& images, const float* values, int64_t first, int64_t count) {
    if (values == nullptr || count <= 0) return;
    const Tile tile(w, first);
    const int64_t floats = count * 16 * kBlock;
    // Small images are read whole, block after block.
    if (floats >= images.plane())
      return Add(values + tile.example * images.blocks * images.plane(),
                 floats * images.blocks + images.plane() * images.blocks);
    const int64_t start = (int64_t{tile.y + images.up} * images.width + 4 * tile.x) * kBlock;
    for (int block = 0; block < images.blocks; ++block) {
      Add(values + (tile.example * images.blocks + block) * images.plane() + start, floats + 4 * images.width * kBlock);
    }
  }

  HWY_INLINE void Fetch(int point) const {
    for (int i = 0; i < count_; ++i) {
      const float* start = runs_[i].start + point * runs_[i].floats_per_point;
      for (int at = 0; at < runs_[i].floats_per_point; at += kLineFloats) __builtin_prefetch(start + at, 0, 2);
    }
  }

 private:
  static constexpr int kLineFloats = 16;
  struct Run {
    const float* start;
    int floats_per_point;
  };

  HWY_INLINE void Add(const float* start, int floats) {
    if (count_ < std::ssize(runs_))
      runs_[count_++] = {start, RoundUp(DivideUp(floats, Winograd::kPoints), kLineFloats)};
  }

  Run runs_[16];
  int count_ = 0;
};

// A transformed kernel, or its gradient, is [point][panel][in][channel in the panel], so that products read it in
// order. A panel is so many blocks of output channels.
struct Panels {
  static Panels OfKernel(const Winograd& conv) { return {conv, kSumRegisters >= 24 ? 4 : 2}; }
  static Panels OfGradient(const Winograd& conv) { return {conv, 2}; }

  Panels(const Winograd& conv, int most_blocks)
      : in(conv.window.in_channels),
        out_blocks(conv.window.out_channels / kBlock),
        blocks(std::gcd(out_blocks, most_blocks)) {}

  // Calls visit(input channel, first output channel, place in a point) for each vector, in the order of memory.
  template <typename Visit>
  HWY_INLINE void ForEachVector(const Visit& visit) const {
    for (int panel = 0, at = 0; panel < out_blocks; panel += blocks) {
      for (int channel = 0; channel < in; ++channel) {
        for (int block = panel; block < panel + blocks; ++block, at += kBlock) visit(channel, block * kBlock, at);
      }
    }
  }

  int in, out_blocks, blocks;
};

// At each point, [tiles, in] x [in, out].
template <int kColumns>
HWY_NOINLINE void MultiplyTiles(const Winograd& conv, int count, const float* tiles, const float* kernel,
                                const Lookahead& ahead, float* products) {
  constexpr int kRows = std::min(kSumRegisters / kColumns, Winograd::kShortestRun);
  const int in = conv.window.in_channels, out = conv.window.out_channels;
  const int block_floats = conv.tiles_at_once() * kTileFloats;
  for (int point = 0; point < Winograd::kPoints; ++point, kernel += conv.point_floats()) {
    ahead.Fetch(point);
    for (int column = 0; column < out / kBlock; column += kColumns) {
      // Beyond `count` it multiplies what is left in the scratch space, and nothing reads the results.
      for (int row = 0; row < count; row += kRows) {
        const int within = row * kTileFloats + point * kBlock;
        Sums<kRows, kColumns> sums;
        const float* weights = kernel + column * kBlock * in;
        for (int block = 0; block < in / kBlock; ++block) {
#pragma GCC unroll 1
          for (int channel = 0; channel < kBlock; ++channel, weights += kColumns * kBlock) {
            sums.Add(tiles + block * block_floats + within + channel, kTileFloats, weights, kBlock);
          }
        }
        sums.Store(false, products + column * block_floats + within, kTileFloats, block_floats);
      }
    }
  }
}

// At each point, [tiles, in]' x [tiles, out].
template <int kColumns>
HWY_NOINLINE void AddCorrelations(const Winograd& conv, int count, const float* inputs, const float* gradients,
                                  const Lookahead& ahead, bool adds, float* share) {
  constexpr int kRows = kBlock / kColumns;
  const int in = conv.window.in_channels, out = conv.window.out_channels;
  const int block_floats = conv.gradient_tiles_at_once() * kTileFloats;
  for (int point = 0; point < Winograd::kPoints; ++point, share += conv.point_floats()) {
    ahead.Fetch(point);
    for (int column = 0; column < out / kBlock; column += kColumns) {
      for (int row = 0; row < in; row += kRows) {
        const float* scalars = inputs + row / kBlock * block_floats + point * kBlock + row % kBlock;
        const float* vectors = gradients + column * block_floats + point * kBlock;
        Sums<kRows, kColumns> sums;
#pragma GCC unroll 1
        for (int at = 0; at < count * kTileFloats; at += kTileFloats)
          sums.Add(scalars + at, 1, vectors + at, block_floats);
        sums.Store(adds, share + (column * in + row * kColumns) * kBlock, kColumns * kBlock, kBlock);
      }
    }
  }
}

// The processor does not follow 36 streams by itself.
HWY_INLINE void FetchPoints(const Winograd& conv, const float* first) {
  constexpr int kFloatsAhead = 64;
  for (int point = 0; point < Winograd::kPoints; ++point) {
    __builtin_prefetch(first + point * conv.point_floats() + kFloatsAhead, /*rw=*/0, /*locality=*/2);
  }
}

int Block() { return kBlock; }

void Prepare(const Winograd& conv, bool backward, const float* kernel, float* transformed) {
  const int in = conv.window.in_channels, out = conv.window.out_channels;
  Panels::OfKernel(conv).ForEachVector([&](int channel, int first, int at) HWY_ATTR {
    const Square<6, float> to = {transformed + at, conv.point_floats()};
    FetchPoints(conv, transformed + at);
    if (!backward) return Transform<OfKernel>(Square<3, const float>{kernel + channel * out + first, in * out}, to);
    // The forward kernel, turned about its centre and with its channels exchanged.
    float turned[9 * kBlock];
    for (int i = 0; i < 9 * kBlock; ++i)
      turned[i] = kernel[((8 - i / kBlock) * out + first + i % kBlock) * in + channel];
    Transform<OfKernel>(Square<3, const float>{turned}, to);
  });
}

void Convolve(const Winograd& conv, int64_t begin, int64_t end, const float* x, const float* kernel,
              const WinogradTail& tail, float* scratch, float* y) {
  const Window& w = conv.window;
  const int at_once = conv.tiles_at_once(), blocks = Panels::OfKernel(conv).blocks;
  const auto multiply = blocks == 4 ? MultiplyTiles<4> : blocks == 2 ? MultiplyTiles<2> : MultiplyTiles<1>;
  float* products = scratch + Winograd::kPoints * at_once * w.in_channels;
  for (int64_t first = begin; first < end; first += at_once) {
    const int count = std::min<int64_t>(at_once, end - first);
    const int64_t next = first + count, following = std::min<int64_t>(at_once, end - next);
    Lookahead ahead;
    ahead.Want(w, Images::In(w), x, next, following);
    for (const float* values : {static_cast<const float*>(y), tail.addend, tail.gate})
      ahead.Want(w, Images::Out(w), values, next, following);
    TransformTiles<OfInput>(Images::In(w), x, Tile(w, first), count, at_once, scratch);
    multiply(conv, count, scratch, kernel, ahead, products);
    StoreTiles(Images::Out(w), products, Tile(w, first), count, at_once, tail, y);
  }
}

void Correlate(const Winograd& conv, int64_t begin, int64_t end, const float* x, const float* dy, float* scratch,
               float* share) {
  const Window& w = conv.window;
  const int at_once = conv.gradient_tiles_at_once();
  const auto add = Panels::OfGradient(conv).blocks == 2 ? AddCorrelations<2> : AddCorrelations<1>;
  float* gradients = scratch + Winograd::kPoints * at_once * w.in_channels;
  if (begin == end) std::fill_n(share, conv.kernel_floats(), 0.0F);
  for (int64_t first = begin; first < end; first += at_once) {
    const int count = std::min<int64_t>(at_once, end - first);
    const int64_t next = first + count, following = std::min<int64_t>(at_once, end - next);
    Lookahead ahead;
    ahead.Want(w, Images::In(w), x, next, following);
    ahead.Want(w, Images::Out(w), dy, next, following);
    TransformTiles<OfInput>(Images::In(w), x, Tile(w, first), count, at_once, scratch);
    TransformTiles<OfOutputGradient>(Images::Out(w), dy, Tile(w, first), count, at_once, gradients);
    add(conv, count, scratch, gradients, ahead, /*adds=*/first > begin, share);
  }
}

void Gather(const Winograd& conv, const float* shares, int count, float* dkernel) {
  Panels::OfGradient(conv).ForEachVector([&](int channel, int first, int at) HWY_ATTR {
    for (int i = 0; i < count; ++i) FetchPoints(conv, shares + i * conv.kernel_floats() + at);
    float sums[kTileFloats];
    for (int point = 0; point < Winograd::kPoints; ++point) {
      Vector sum = hn::Zero(d);
      for (int i = 0; i < count; ++i)
        sum = sum + hn::LoadU(d, shares + i * conv.kernel_floats() + point * conv.point_floats() + at);
      hn::StoreU(sum, d, sums + point * kBlock);
    }
    Transform<ToKernelGradient>(
        Square<6, const float>{sums},
        Square<3, float>{dkernel + channel * conv.window.out_channels + first, conv.channel_pairs()});
  });
}

#else

// With no block, nothing calls the others.
int Block() { return 0; }
void Prepare(const Winograd&, bool, const float*, float*) {}
void Convolve(const Winograd&, int64_t, int64_t, const float*, const float*, const WinogradTail&, float*, float*) {}
void Correlate(const Winograd&, int64_t, int64_t, const float*, const float*, float*, float*) {}
void Gather(const Winograd&, const float*, int, float*) {}

#endif

}  // namespace
}  // namespace halyard::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard::cpu {

HWY_EXPORT(Block);
int WinogradBlock() { return HWY_DYNAMIC_DISPATCH(Block)(); }

HWY_EXPORT(Prepare);
void TransformKernel(const Winograd& conv, bool backward, const float* kernel, float* transformed) {
  HWY_DYNAMIC_DISPATCH(Prepare)(conv, backward, kernel, transformed);
}

HWY_EXPORT(Convolve);
void ConvolveTiles(const Winograd& conv, int64_t begin, int64_t end, const float* x, const float* transformed,
                   const WinogradTail& tail, float* scratch, float* y) {
  HWY_DYNAMIC_DISPATCH(Convolve)(conv, begin, end, x, transformed, tail, scratch, y);
}

HWY_EXPORT(Correlate);
void CorrelateTiles(const Winograd& conv, int64_t begin, int64_t end, const float* x, const float* dy, float* scratch,
                    float* share) {
  HWY_DYNAMIC_DISPATCH(Correlate)(conv, begin, end, x, dy, scratch, share);
}

HWY_EXPORT(Gather);
void UntransformKernelGradient(const Winograd& conv, const float* shares, int count, float* dkernel) {
  HWY_DYNAMIC_DISPATCH(Gather)(conv, shares, count, dkernel);
}

}  // namespace halyard::cpu
#endif
