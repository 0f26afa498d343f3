// A portable op is one struct that both back ends run as it is. Its work is `lines` independent lines of about `width`
// values. Run(team, line, operands) does one line, on the CPU with vector instructions and on a GPU with a warp: see
// row_math.h for teams. Its comment gives Op::in -> Op::out, as those in graph.h do.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "nn/row_math.h"
#include "tensor/examples.h"

namespace halyard {

// A value in the data that the model cannot take. With `limit` 0 there is none.
struct Fault {
  float value = 0;
  int limit = 0;
};

struct Faults {
  // Not below an embedding's input_dim.
  Fault id;
  // Not a class number below the limit or, for a limit of 1, not a probability.
  Fault label;

  bool Any() const { return id.limit != 0 || label.limit != 0; }
};

// Where one of the data's inputs lies in an example's row.
struct InputPlace {
  int64_t offset = 0;
  ElementType type = ElementType::kFloat32;
};

// What a portable op sees of the batch.
struct BatchView {
  const void* features;
  int64_t row_bytes;
  const uint32_t* examples;
  int rows;
  float gradient_scale;
  Faults* faults;

  // Value `index` of an input. A double holds every type exactly.
  HALYARD_PORTABLE double Value(const InputPlace& input, int row, int index) const {
    const uint8_t* at = static_cast<const uint8_t*>(features) + examples[row] * row_bytes + input.offset;
    if (input.type == ElementType::kUint8) return at[index];
    if (input.type == ElementType::kInt32) return reinterpret_cast<const int32_t*>(at)[index];
    return reinterpret_cast<const float*>(at)[index];
  }
};

inline constexpr int kMostOperands = 6;

// Null where the op has kNoTensor.
struct Addresses {
  const void* in[kMostOperands];
  void* out[kMostOperands];
  BatchView batch;
};

// Activations have type T, which converts to and from float. Variables, gradients and notes are floats.
template <typename T>
struct Operands : Addresses {
  HALYARD_PORTABLE const T* In(int operand, int64_t at = 0) const { return static_cast<const T*>(in[operand]) + at; }
  HALYARD_PORTABLE T* Out(int operand, int64_t at = 0) const { return static_cast<T*>(out[operand]) + at; }
  HALYARD_PORTABLE const float* FloatsIn(int operand, int64_t at = 0) const {
    return static_cast<const float*>(in[operand]) + at;
  }
  HALYARD_PORTABLE float* FloatsOut(int operand, int64_t at = 0) const {
    return static_cast<float*>(out[operand]) + at;
  }

  // A mask is an activation with one value for each step, which is positive unless the step is padding. An absent
  // mask keeps every step.
  HALYARD_PORTABLE bool Keeps(int mask, int64_t step) const {
    return in[mask] == nullptr || static_cast<float>(In(mask)[step]) > 0;
  }
};

template <typename T>
HALYARD_PORTABLE float Wide(T value) {
  return static_cast<float>(value);
}

// With `?:`, GCC would move the work for `value` into a branch, and then not vectorize.
HALYARD_PORTABLE float OrZero(bool wanted, float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  bits &= 0U - static_cast<uint32_t>(wanted);
  memcpy(&value, &bits, sizeof value);
  return value;
}

struct Lines {
  int64_t lines = 0;
  int width = 0;
};

// `size` values with no shape, cut into lines of which the last ones may be short or empty.
struct FlatLines : Lines {
  int64_t size = 0;

  static FlatLines Of(int64_t size) {
    constexpr int kWidth = 512;
    return {{DivideUp<int64_t>(size, kWidth), kWidth}, size};
  }

  HALYARD_PORTABLE int WidthOf(int64_t line) const {
    const int64_t left = size - line * width;
    return left < 0 ? 0 : left < width ? static_cast<int>(left) : width;
  }
};

}  // namespace halyard
