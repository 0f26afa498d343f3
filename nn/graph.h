// A step as a list of ops: what layers write and back ends compile. Every tensor is written by one op. Activations
// have one row for each example, in row-major order (images: height, width, channels); a back end may store them
// otherwise. Variables have Keras's layouts.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "nn/elementwise.h"
#include "nn/row_math.h"

namespace halyard {

// An index into Graph::tensors.
using TensorId = int;
inline constexpr TensorId kNoTensor = -1;

enum class Storage {
  kActivation,
  // What an op keeps for its derivative, in a form of the back end's choosing that fits in `size` floats.
  kNotes,
  kVariable,
  kGradient,
};

struct Tensor {
  Storage storage = Storage::kActivation;
  // In floats; for an activation, of all rows.
  int64_t size = 0;
  // Of a variable or its gradient, in the flat buffer.
  int64_t offset = 0;
};

// One axis of a sliding window.
struct Slide {
  int in = 0;
  int out = 0;
  int size = 0;
  int stride = 1;
  int pad_before = 0;
  int pad_after = 0;
};

struct Window {
  Slide y;
  Slide x;
  int in_channels = 0;
  int out_channels = 0;
};

// [rows, in] x [in, out]
struct Product {
  int64_t rows = 0;
  int64_t in = 0;
  int64_t out = 0;
};

// Values of shape [pixels, channels] for each example.
struct Normalization {
  int64_t pixels = 0;
  int channels = 0;
  float epsilon = 0;
  float momentum = 0;
};

// Inputs of shape [steps, 4 * units] for each example, with the gates in Keras's order.
struct Recurrence {
  int steps = 0;
  int units = 0;
  // The output is that of every step, or else of the last.
  bool sequences = false;
};

// Each kind's comment gives Op::in -> Op::out. An operand marked ? may be kNoTensor, and dx is the gradient at x.
namespace op {

// () -> x: the batch's features as floats. Rows beyond the batch are zero.
struct LoadFeatures {};
// x -> y: only the Finish.
struct Elementwise {};
// x, kernel, bias? -> y
struct Dense : Product {};
// dy, kernel -> dx
struct DenseInputGradient : Product {};
// x, dy -> dkernel, dbias?
struct DenseKernelGradient : Product {};
// x, kernel, bias? -> y
struct Conv : Window {};
// dy, kernel -> dx
struct ConvInputGradient : Window {};
// x, dy -> dkernel, dbias?
struct ConvKernelGradient : Window {};
// x -> y, choices: notes of which of each window's values was the first maximum.
struct MaxPool : Window {};
// dy, choices -> dx
struct MaxPoolGradient : Window {};
// x -> y: padding does not count.
struct AveragePool : Window {};
// dy -> dx
struct AveragePoolGradient : Window {};
// x -> y, where y[c] is x[c - shift] or, outside x, zero.
struct ShiftChannels {
  int in_channels = 0;
  int out_channels = 0;
  int shift = 0;
};
// x, gamma?, beta?, mean, variance -> y, moments (notes), dmean?, dvariance?. Given the last two it uses the batch's
// own statistics, and writes there what to subtract from the moving ones.
struct BatchNorm : Normalization {};
// dy, x, moments, gamma? -> dx, dgamma?, dbeta?
struct BatchNormGradient : Normalization {};
// inputs, recurrent kernel -> y, the state that each step started from, gates (notes), cells (notes)
struct Lstm : Recurrence {};
// dy, recurrent kernel, gates, cells -> dinputs
struct LstmGradient : Recurrence {};
// x -> y, over runs of `width` values.
struct Softmax {
  int width = 0;
};
// dy, y -> dx
struct SoftmaxGradient {
  int width = 0;
};
// x -> dx: scores the batch against its labels. Rows beyond the batch count for nothing and have no gradient.
struct Loss {
  LossKind kind{};
  int width = 0;
};

}  // namespace op

using OpKind =
    std::variant<op::LoadFeatures, op::Elementwise, op::Dense, op::DenseInputGradient, op::DenseKernelGradient,
                 op::Conv, op::ConvInputGradient, op::ConvKernelGradient, op::MaxPool, op::MaxPoolGradient,
                 op::AveragePool, op::AveragePoolGradient, op::ShiftChannels, op::BatchNorm, op::BatchNormGradient,
                 op::Lstm, op::LstmGradient, op::Softmax, op::SoftmaxGradient, op::Loss>;

struct Op {
  OpKind kind;
  std::vector<TensorId> in;
  std::vector<TensorId> out;
  // Applied to out[0], if that is an activation.
  Finish finish;

  template <typename Kind>
  bool Is() const {
    return std::holds_alternative<Kind>(kind);
  }

  bool Convolves() const { return Is<op::Conv>() || Is<op::ConvInputGradient>() || Is<op::ConvKernelGradient>(); }

  // Its Product or Window, or null if it has none.
  template <typename Geometry>
  const Geometry* As() const {
    return std::visit(
        []<typename Kind>(const Kind& own) -> const Geometry* {
          if constexpr (std::is_base_of_v<Geometry, Kind>) return &own;
          return nullptr;
        },
        kind);
  }
};

struct Graph {
  // The most examples in one run.
  int rows = 0;
  std::vector<Tensor> tensors;
  std::vector<Op> ops;

  // If `op` finishes the gradient of a trained variable, the position from which all of the flat buffer is final.
  std::optional<int64_t> GradientsFinalAfter(const Op& op) const {
    for (const TensorId id : op.out) {
      if (id != kNoTensor && tensors[id].storage == Storage::kGradient && !op.Is<op::BatchNorm>()) {
        return tensors[id].offset;
      }
    }
    return std::nullopt;
  }
};

}  // namespace halyard
