// How the narrow convolutions cut images into tiles. A block copies the patch of the source that its tile reads into
// shared memory once, padding included, so that every tap is then a fixed offset.
#pragma once

#include <algorithm>

#include "nn/backend/cuda/tensor_cores.cuh"

namespace halyard::cuda {

// Divides by one multiplication. Exact while the dividend times `value` is below 2^31, as within a tile.
struct Divisor {
  Divisor(int divisor = 1) : value(divisor), inverse(DivideUp<uint32_t>(1U << 31, divisor)) {}

  // Leaves the quotient in `number`.
  __device__ int TakeRemainder(int& number) const {
    const int whole = number;
    number = __umulhi(2 * whole, inverse);
    return whole - number * value;
  }

  int value;
  uint32_t inverse;
};

// The least size that cuts `whole` into as few parts as `most` does.
inline int EvenPart(int whole, int most) { return DivideUp(whole, DivideUp(whole, most)); }

// Along one axis, tap k of result position p reads the source at (p * step + start + k) / 2^halvings, if that is a
// whole number. With its taps `reversed`, that is also a convolution's gradient.
struct Axis {
  static Axis Forward(const Slide& s) { return {s.out, s.in, s.size, s.stride, -s.pad_before, 0, false}; }
  static Axis Backward(const Slide& s) {
    return {s.in, s.out, s.size, 1, s.pad_before - s.size + 1, s.stride - 1, true};
  }

  void Cut(int most) {
    tile = EvenPart(results, most);
    tiles = DivideUp(results, tile.value);
    patch = (tile.value - 1) * step + taps;
  }

  __device__ bool Holds(int position) const {
    return (position & halvings) == 0 && static_cast<unsigned>(position >> halvings) < sources;
  }
  __device__ int OffsetOf(int tap) const { return reversed ? taps - 1 - tap : tap; }

  int results, sources, taps, step, start, halvings;
  bool reversed;
  int tiles = 0;
  Divisor tile, patch;
};

struct Pixel {
  int example, row, column;
};

// A tile is the same rectangle in one or more examples. Its pixels are numbered row by row.
struct Tiling {
  Tiling(Axis rows, Axis columns, int example_count, int source_bytes, int most_pixels)
      : y(rows), x(columns), examples(example_count), pixel_chunks(source_bytes / sizeof(Chunk)) {
    constexpr int kWidthOfTallTiles = 32;
    x.Cut(std::max(std::min(kWidthOfTallTiles, most_pixels), most_pixels / y.results));
    y.Cut(most_pixels / x.tile.value);
    tile_examples = EvenPart(examples, most_pixels / (y.tile.value * x.tile.value));
    count = DivideUp(examples, tile_examples) * y.tiles * x.tiles;
    pixels = tile_examples * y.tile.value * x.tile.value;
    kernel_chunks = y.taps * x.taps * pixel_chunks.value;
    pitch = PitchFor(pixel_chunks.value);
    patch_pixels = int64_t{tile_examples} * y.patch.value * x.patch.value;
  }

  __host__ __device__ int64_t patch_chunks() const { return patch_pixels * pitch; }

  __device__ Pixel CornerOf(uint32_t tile) const {
    const uint32_t line = tile / x.tiles, group = line / y.tiles;
    return {static_cast<int>(group * tile_examples), static_cast<int>((line - group * y.tiles) * y.tile.value),
            static_cast<int>((tile - line * x.tiles) * x.tile.value)};
  }

  __device__ Pixel InTile(int number) const {
    const int column = x.tile.TakeRemainder(number), row = y.tile.TakeRemainder(number);
    return {number, row, column};
  }

  // Its number among all of the result's pixels, or -1.
  __device__ int InResult(Pixel corner, int number) const {
    const Pixel p = InTile(number);
    const int example = corner.example + p.example, row = corner.row + p.row, column = corner.column + p.column;
    const bool exists = number < pixels && example < examples && row < y.results && column < x.results;
    return exists ? (example * y.results + row) * x.results + column : -1;
  }

  // In bytes, as is TapOffset; their sum is a place in the patch. Numbers past the end stand for the first.
  __device__ int PixelOffset(int number) const {
    const Pixel p = InTile(number < pixels ? number : 0);
    return ((p.example * y.patch.value + p.row * y.step) * x.patch.value + p.column * x.step) * pitch * sizeof(Chunk);
  }

  __device__ int TapOffset(int kernel_chunk) const {
    int tap = kernel_chunk < kernel_chunks ? kernel_chunk : 0;
    const int chunk = pixel_chunks.TakeRemainder(tap);
    return ((y.OffsetOf(tap / x.taps) * x.patch.value + x.OffsetOf(tap % x.taps)) * pitch + chunk) * sizeof(Chunk);
  }

  // The whole block calls it.
  __device__ void CopyPatch(Pixel corner, const void* source, Chunk* patch) const {
    const int top = corner.row * y.step + y.start, left = corner.column * x.step + x.start;
    const int chunks = patch_pixels * pixel_chunks.value;
#pragma unroll 1
    for (int i = threadIdx.x; i < chunks; i += blockDim.x) {
      int rest = i;
      const int chunk = pixel_chunks.TakeRemainder(rest), place = rest * pitch + chunk;
      const int column = left + x.patch.TakeRemainder(rest), row = top + y.patch.TakeRemainder(rest);
      const int example = corner.example + rest;
      const int pixel = (example * y.sources + (row >> y.halvings)) * x.sources + (column >> x.halvings);
      CopyChunk(patch + place, source, pixel * pixel_chunks.value + chunk,
                example < examples && y.Holds(row) && x.Holds(column));
    }
  }

  Axis y, x;
  int examples;
  // Of the source's channels.
  Divisor pixel_chunks;
  // Tiles in all, and the examples and pixels in one.
  int count, tile_examples, pixels;
  // Of one row of the kernel: all taps of all of the source's channels.
  int kernel_chunks;
  int pitch;
  int64_t patch_pixels;
};

inline int ValueBytes(bool bfloat16) { return bfloat16 ? sizeof(__nv_bfloat16) : sizeof(float); }

inline Tiling ForwardTiling(bool bfloat16, int rows, const Window& w, int most_pixels) {
  return {Axis::Forward(w.y), Axis::Forward(w.x), rows, w.in_channels * ValueBytes(bfloat16), most_pixels};
}

inline Tiling BackwardTiling(bool bfloat16, int rows, const Window& w, int most_pixels) {
  return {Axis::Backward(w.y), Axis::Backward(w.x), rows, w.out_channels * ValueBytes(bfloat16), most_pixels};
}

}  // namespace halyard::cuda
