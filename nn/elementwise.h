// The element-wise tail of an op, compiled into both the CPU's loops and the GPU's kernels.
#pragma once

#include <cstdint>

#include "base/portable.h"
#include "base/random.h"

namespace halyard {

// In order: the addend, scale and offset, ReLU, the gate, dropout. Each of an op's results passes through one.
struct Finish {
  // A tensor of the same size, or -1.
  int addend = -1;
  float scale = 1;
  float offset = 0;
  bool relu = false;
  // A tensor of the same size, or -1. Where it is not positive the result is 0: this is ReLU's derivative.
  int gate = -1;
  // The share of values that dropout zeroes, out of 2^32. The survivors' scaling is part of `scale`.
  uint32_t drop_threshold = 0;
  // Tells one dropout layer's mask from another's.
  uint64_t drop_stream = 0;

  HALYARD_PORTABLE bool Adds() const { return addend >= 0; }
  HALYARD_PORTABLE bool Rescales() const { return scale != 1 || offset != 0; }
  HALYARD_PORTABLE bool Gates() const { return gate >= 0; }
  HALYARD_PORTABLE bool Drops() const { return drop_threshold != 0; }
  HALYARD_PORTABLE bool DoesNothing() const { return !Adds() && !Rescales() && !relu && !Gates() && !Drops(); }

  // The key of one example's mask. It depends on the example's place in the epoch, never on the worker.
  HALYARD_PORTABLE uint64_t MaskKey(uint64_t epoch_key, int64_t position) const {
    return RandomBits(epoch_key ^ drop_stream, position);
  }

  // `x` includes the addend. `index` counts within the example, in row-major order. The flags repeat Gates() and
  // Drops(), so that a loop can fix them at compile time.
  HALYARD_PORTABLE float Apply(float x, bool gates, float gate_value, bool drops, uint64_t mask_key,
                               uint32_t index) const {
    x = x * scale + offset;
    bool zero = relu & (x < 0);  // A NaN stays one.
    if (gates) zero |= !(gate_value > 0);
    if (drops) zero |= RandomBits32(mask_key, index) < drop_threshold;
    return zero ? 0.0F : x;
  }
};

}  // namespace halyard
