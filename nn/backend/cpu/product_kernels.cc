#include <algorithm>
#include <array>

#include "nn/backend/cpu/products.h"
#include "tensor/layout.h"

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "nn/backend/cpu/product_kernels.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> d;
using Vector = decltype(hn::Zero(d));

constexpr int64_t kLanes = 8, kLineFloats = 16;
// A tile of results fills 12 of the 16 registers.
constexpr int64_t kTileRows = 6;
// The terms of each sum that a block covers, at most.
constexpr int64_t kDepth = 256;
constexpr int64_t kBlockFloats = 64 << 10;
// A transposed left operand is packed so many rows at a time, which are whole tiles and whole cache lines.
constexpr int64_t kStripRows = 48;
static_assert(kBlockFloats + (kDepth + kLanes) * kStripRows <= kProductScratchFloats);

// Part of a matrix as it is stored.
struct Region {
  const float* first;
  int64_t rows, columns, stride;
};

// To [panel][row][column in the panel], with zeros after the last column.
void PackPanels(const Region& b, float* HWY_RESTRICT panels) {
  constexpr int64_t kRowsAtOnce = 4;
  const int64_t whole = b.columns / kPanelColumns * kPanelColumns;
  for (int64_t top = 0; top < b.rows; top += kRowsAtOnce) {
    const int64_t bottom = std::min(top + kRowsAtOnce, b.rows);
    for (int64_t column = 0; column < whole; column += kPanelColumns) {
      for (int64_t row = top; row < bottom; ++row) {
        const float* from = b.first + row * b.stride + column;
        __builtin_prefetch(from + kRowsAtOnce * b.stride);
        float* to = panels + column * b.rows + row * kPanelColumns;
        hn::StoreU(hn::LoadU(d, from), d, to);
        hn::StoreU(hn::LoadU(d, from + kLanes), d, to + kLanes);
      }
    }
  }
  if (whole == b.columns) return;
  for (int64_t row = 0; row < b.rows; ++row) {
    for (int half = 0; half < kPanelColumns; half += kLanes) {
      const auto inside = hn::FirstN(d, std::max<int64_t>(0, b.columns - whole - half));
      hn::StoreU(hn::MaskedLoad(inside, d, b.first + row * b.stride + whole + half), d,
                 panels + whole * b.rows + row * kPanelColumns + half);
    }
  }
}

// Four columns of eight rows become four rows of half a panel.
HWY_INLINE void TransposeInto(const float* from, int64_t stride, float* to) {
  constexpr hn::Half<decltype(d)> narrow;
  constexpr hn::Repartition<double, decltype(d)> pairs;
  std::array<Vector, 4> v;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    v[i] = hn::Combine(d, hn::LoadU(narrow, from + (i + 4) * stride), hn::LoadU(narrow, from + i * stride));
  }
  const std::array<Vector, 4> mixed = {hn::InterleaveLower(d, v[0], v[1]), hn::InterleaveLower(d, v[2], v[3]),
                                       hn::InterleaveUpper(d, v[0], v[1]), hn::InterleaveUpper(d, v[2], v[3])};
#pragma GCC unroll 2
  for (int i = 0; i < 4; i += 2) {
    const auto upper_rows = hn::BitCast(pairs, mixed[i]), lower_rows = hn::BitCast(pairs, mixed[i + 1]);
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, upper_rows, lower_rows)), d, to + i * kPanelColumns);
    hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, upper_rows, lower_rows)), d, to + (i + 1) * kPanelColumns);
  }
}

// Packs the transpose of `b`.
void PackTransposedPanels(const Region& b, float* HWY_RESTRICT panels) {
  const int64_t depth = b.columns;
  for (int64_t top = 0; top < DivideUp(b.rows, kPanelColumns) * kPanelColumns; top += kLanes) {
    float* to = panels + top / kPanelColumns * kPanelColumns * depth + top % kPanelColumns;
    int64_t k = 0;
    if (top + kLanes <= b.rows) {
      for (; k + 4 <= depth; k += 4) TransposeInto(b.first + top * b.stride + k, b.stride, to + k * kPanelColumns);
    }
    for (; k < depth; ++k) {
      hn::StoreU(hn::Zero(d), d, to + k * kPanelColumns);
      for (int64_t row = top; row < std::min(top + kLanes, b.rows); ++row) {
        to[k * kPanelColumns + row - top] = b.first[row * b.stride + k];
      }
    }
  }
}

// From a transposed left operand to [tile][term][row in the tile]. A vector is wider than a tile, so each store runs
// into the next term, and each tile has a vector's room after it.
void PackStrip(const Region& a, float* HWY_RESTRICT tiles) {
  constexpr int64_t kRowsAhead = 8;
  const int64_t tile_floats = a.rows * kTileRows + kLanes;
  for (int64_t k = 0; k < a.rows; ++k) {
    const float* from = a.first + k * a.stride;
    for (int64_t column = 0; column < kStripRows; column += kLineFloats) {
      __builtin_prefetch(from + kRowsAhead * a.stride + column);
    }
    float* to = tiles + k * kTileRows;
    for (int64_t column = 0; column < a.columns; column += kTileRows, to += tile_floats) {
      const int64_t left = a.columns - column;
      hn::StoreU(left >= kLanes ? hn::LoadU(d, from + column) : hn::MaskedLoad(hn::FirstN(d, left), d, from + column),
                 d, to);
    }
  }
}

// c = addend + a × panel. Each has a stride from one row to the next.
struct Tile {
  int64_t depth;
  const float* a;
  int64_t a_stride;
  const float* panel;
  const float* addend;
  int64_t addend_stride;
  float* c;
  int64_t c_stride;
  bool relu;
};

// Term k of a row of `a` is at k * kTermStride.
template <int kRows, int kTermStride>
void MultiplyTile(const Tile& tile) {
  std::array<std::array<Vector, 2>, kRows> sums;
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
    sums[row] = {hn::Zero(d), hn::Zero(d)};
    __builtin_prefetch(tile.c + row * tile.c_stride + kPanelColumns - 1, /*rw=*/1);
  }
  const int64_t a_stride = kTermStride == 1 ? tile.a_stride : 1;
  const float* a = tile.a;
  const float* const end = tile.panel + tile.depth * kPanelColumns;
#pragma GCC unroll 4
  for (const float* b = tile.panel; b < end; b += kPanelColumns, a += kTermStride) {
    const Vector left = hn::LoadU(d, b), right = hn::LoadU(d, b + kLanes);
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) {
      const Vector factor = hn::Set(d, a[row * a_stride]);
      sums[row] = {hn::MulAdd(factor, left, sums[row][0]), hn::MulAdd(factor, right, sums[row][1])};
    }
  }
  const Tile out = tile;
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      const Vector sum = sums[row][half] + hn::LoadU(d, out.addend + row * out.addend_stride + half * kLanes);
      // In this order, a NaN stays one.
      hn::StoreU(out.relu ? hn::Max(hn::Zero(d), sum) : sum, d, out.c + row * out.c_stride + half * kLanes);
    }
  }
}

using TileKernel = void (*)(const Tile&);

template <int kTermStride>
constexpr std::array<TileKernel, kTileRows> kByRows = {MultiplyTile<1, kTermStride>, MultiplyTile<2, kTermStride>,
                                                       MultiplyTile<3, kTermStride>, MultiplyTile<4, kTermStride>,
                                                       MultiplyTile<5, kTermStride>, MultiplyTile<6, kTermStride>};

// For the last panel, if it has fewer columns.
void MultiplyNarrowTile(TileKernel kernel, const Tile& tile, int64_t rows, int64_t columns) {
  std::array<float, kTileRows * kPanelColumns> room;
  for (int64_t row = 0; row < rows; ++row) {
    for (int half = 0; half < kPanelColumns; half += kLanes) {
      const auto inside = hn::FirstN(d, std::max<int64_t>(0, columns - half));
      hn::StoreU(hn::MaskedLoad(inside, d, tile.addend + row * tile.addend_stride + half), d,
                 &room[row * kPanelColumns + half]);
    }
  }
  Tile whole = tile;
  whole.addend = whole.c = room.data();
  whole.addend_stride = whole.c_stride = kPanelColumns;
  kernel(whole);
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(&room[row * kPanelColumns], columns, tile.c + row * tile.c_stride);
  }
}

// Part of the right operand.
struct Block {
  Range terms, columns;
};

// One product. Its sums are cut into equal runs of terms.
class Multiplier {
 public:
  Multiplier(const op::Products& size, const ProductOperands& operands, float* scratch)
      : size_(size), operands_(operands), scratch_(scratch), depth_(DivideUp(size.in, DivideUp(size.in, kDepth))) {}

  void PackAll(float* packed) const {
    for (int64_t k = 0; k < size_.in; k += depth_) {
      const Block block = {TermsFrom(k), {0, size_.out}};
      Pack(block, packed + PackedAt(block));
    }
  }

  // `columns` starts with a panel.
  void Multiply(Range rows, Range columns) const {
    if (rows.size() <= 0 || columns.size() <= 0) return;
    const int64_t panels = DivideUp(columns.size(), kPanelColumns), most_panels = kBlockFloats / depth_ / kPanelColumns;
    const int64_t width = DivideUp(panels, DivideUp(panels, most_panels)) * kPanelColumns;
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      for (int64_t k = 0; k < size_.in; k += depth_) {
        const Block block = {TermsFrom(k), {column, std::min(column + width, columns.end)}};
        if (!operands_.packed) Pack(block, scratch_);
        for (int64_t top = rows.begin; top < rows.end; top += kStripRows) {
          MultiplyStrip({top, std::min(top + kStripRows, rows.end)}, block);
        }
      }
    }
  }

 private:
  Range TermsFrom(int64_t k) const { return {k, std::min(k + depth_, size_.in)}; }

  int64_t PackedAt(const Block& block) const {
    return PackedFloats({.in = block.terms.begin, .out = size_.out}) + block.columns.begin * block.terms.size();
  }

  void Pack(const Block& block, float* panels) const {
    const auto& [terms, columns] = block;
    if (size_.transpose_b) {
      const float* first = operands_.b + columns.begin * size_.in + terms.begin;
      PackTransposedPanels({first, columns.size(), terms.size(), size_.in}, panels);
    } else {
      const float* first = operands_.b + terms.begin * size_.out + columns.begin;
      PackPanels({first, terms.size(), columns.size(), size_.out}, panels);
    }
  }

  // Of a transposed left operand. The strip before it has brought in the line that they may share.
  HWY_INLINE void FetchStrip(int64_t top, Range terms) const {
    for (int64_t k = terms.begin; k < terms.end; ++k) {
      for (int64_t row = top + kLineFloats - 1; row < top + kStripRows; row += kLineFloats) {
        __builtin_prefetch(operands_.a + k * size_.rows + row, /*rw=*/0, /*locality=*/2);
      }
    }
  }

  void MultiplyStrip(Range rows, const Block& block) const {
    static constexpr std::array<float, kPanelColumns> kZeros = {};
    const auto& [terms, columns] = block;
    const int64_t depth = terms.size();
    const float* const panels = operands_.packed ? operands_.b + PackedAt(block) : scratch_;
    float* const strip = scratch_ + kBlockFloats;
    if (size_.transpose_a) {
      PackStrip({operands_.a + terms.begin * size_.rows + rows.begin, depth, rows.size(), size_.rows}, strip);
    }
    Tile tile = {.depth = depth, .a_stride = size_.in, .c_stride = size_.out};
    tile.addend_stride = terms.begin > 0 ? size_.out : 0;
    tile.relu = operands_.relu && terms.end == size_.in;
    // The processor cannot foresee the next transposed strip, so each tile asks for some of it.
    Range unfetched = size_.transpose_a && rows.end < size_.rows ? terms : Range{};
    const int64_t terms_per_tile = DivideUp(depth, kStripRows / kTileRows * DivideUp(columns.size(), kPanelColumns));
    for (int64_t row = rows.begin; row < rows.end; row += kTileRows) {
      const int64_t height = std::min(kTileRows, rows.end - row);
      const TileKernel kernel = (size_.transpose_a ? kByRows<kTileRows> : kByRows<1>)[height - 1];
      tile.a = size_.transpose_a ? strip + (row - rows.begin) / kTileRows * (depth * kTileRows + kLanes)
                                 : operands_.a + row * size_.in + terms.begin;
      for (int64_t column = columns.begin; column < columns.end; column += kPanelColumns) {
        const int64_t fetched = std::min(terms_per_tile, unfetched.size());
        FetchStrip(rows.end, {unfetched.begin, unfetched.begin + fetched});
        unfetched.begin += fetched;
        tile.panel = panels + (column - columns.begin) * depth;
        tile.c = operands_.c + row * size_.out + column;
        tile.addend = terms.begin > 0 ? tile.c : operands_.bias != nullptr ? operands_.bias + column : kZeros.data();
        if (column + kPanelColumns <= columns.end) {
          kernel(tile);
        } else {
          MultiplyNarrowTile(kernel, tile, height, columns.end - column);
        }
      }
    }
  }

  const op::Products& size_;
  const ProductOperands operands_;
  float* const scratch_;
  const int64_t depth_;
};

bool Exist() { return true; }

void PackRight(const op::Products& size, const float* b, float* packed) {
  Multiplier(size, {.b = b}, nullptr).PackAll(packed);
}

// Parts take whole products if there are enough. Otherwise they divide the larger operand, so that it is read once.
void Multiply(const op::Products& size, const ProductOperands& operands, int part, int parts, float* scratch) {
  const auto share = [&](int64_t all, int64_t unit) {
    const int64_t units = DivideUp(all, unit);
    return Range{units * part / parts * unit, std::min(all, units * (part + 1) / parts * unit)};
  };
  Range products = {0, size.count}, rows = {0, size.rows}, columns = {0, size.out};
  if (size.count >= parts) {
    products = share(size.count, 1);
  } else if (size.rows > size.out) {
    rows = share(size.rows, kTileRows);
  } else {
    columns = share(size.out, kPanelColumns);
  }
  for (int64_t i = products.begin; i < products.end; ++i) {
    ProductOperands own = operands;
    own.a += i * size.rows * size.in, own.b += i * size.in * size.out, own.c += i * size.rows * size.out;
    Multiplier(size, own, scratch).Multiply(rows, columns);
  }
}

#else

// Nothing calls the others.
bool Exist() { return false; }
void PackRight(const op::Products&, const float*, float*) {}
void Multiply(const op::Products&, const ProductOperands&, int, int, float*) {}

#endif

}  // namespace
}  // namespace halyard::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard::cpu {

HWY_EXPORT(Exist);
bool HasProductKernels() { return HWY_DYNAMIC_DISPATCH(Exist)(); }

HWY_EXPORT(PackRight);
void PackRightOperand(const op::Products& products, const float* b, float* packed) {
  HWY_DYNAMIC_DISPATCH(PackRight)(products, b, packed);
}

HWY_EXPORT(Multiply);
void MultiplyPart(const op::Products& products, const ProductOperands& operands, int part, int parts, float* scratch) {
  HWY_DYNAMIC_DISPATCH(Multiply)(products, operands, part, parts, scratch);
}

}  // namespace halyard::cpu
#endif
