// Winograd's F(4 x 4, 3 x 3) for convolutions: a quarter of the multiplications, in exchange for transforms of
// 6 x 6 tiles. A few tiles at a time go through all three stages, so that nothing in between leaves the caches.
// Images are stored as [example][channel block][y][x][channel].
#pragma once

#include <cstdint>

#include "nn/graph.h"

namespace halyard::cpu {

// The channels in a block, or 0 if this processor's vectors are too narrow for these kernels.
int WinogradBlock();

// A 3 x 3 convolution with strides of 1, whose channels are whole blocks.
struct Winograd {
  static constexpr int kPoints = 36;
  static constexpr int kShortestRun = 12;

  int rows;
  Window window;

  // The convolution of dy that gives dx. Its kernel is to be transformed with `backward`.
  Winograd Backward() const {
    const auto back = [](const Slide& s) { return Slide{s.out, s.in, 3, 1, 2 - s.pad_before, 2 - s.pad_after}; };
    return {rows, {back(window.y), back(window.x), window.out_channels, window.in_channels}};
  }

  int64_t tiles() const { return int64_t{rows} * DivideUp(window.y.out, 4) * DivideUp(window.x.out, 4); }
  int64_t channel_pairs() const { return int64_t{window.in_channels} * window.out_channels; }
  // Of a transformed kernel. The extra line keeps its points in different sets of the caches.
  int point_floats() const { return channel_pairs() + 16; }
  int64_t kernel_floats() const { return int64_t{kPoints} * point_floats(); }

  // The tiles that go through the stages together: to compute an image, and to sum a kernel's gradient. Each such run
  // passes over the whole transformed kernel, so one that outgrows the second cache is given longer runs.
  int tiles_at_once() const { return IsWide() ? 4 * kShortestRun : kShortestRun; }
  int gradient_tiles_at_once() const { return IsWide() ? 128 : 32; }
  bool IsWide() const { return channel_pairs() >= 128 * 128; }
  // For each thread.
  int64_t scratch_floats() const {
    return int64_t{kPoints} * gradient_tiles_at_once() * (window.in_channels + window.out_channels);
  }
};

// What becomes of a result before it is stored, in this order. Null is for what is absent.
struct WinogradTail {
  const float* bias;
  const float* addend;
  bool relu;
  const float* gate;
};

// From Keras's layout to that which ConvolveTiles reads.
void TransformKernel(const Winograd& conv, bool backward, const float* kernel, float* transformed);

// Computes tiles [begin, end).
void ConvolveTiles(const Winograd& conv, int64_t begin, int64_t end, const float* x, const float* transformed,
                   const WinogradTail& tail, float* scratch, float* y);

// Writes those tiles' share of the transformed kernel's gradient.
void CorrelateTiles(const Winograd& conv, int64_t begin, int64_t end, const float* x, const float* dy, float* scratch,
                    float* share);

// Sums shares that lie one after another into Keras's layout.
void UntransformKernelGradient(const Winograd& conv, const float* shares, int count, float* dkernel);

}  // namespace halyard::cpu
