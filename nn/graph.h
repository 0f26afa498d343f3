// A step as a list of ops: what layers write and back ends compile. Every tensor is written by one op. Activations
// have one row for each example, in row-major order (images: height, width, channels); a back end may store them
// otherwise. Variables have Keras's layouts.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "nn/elementwise.h"
#include "nn/loss_math.h"
#include "nn/ops/portable_op.h"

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
  Regularizer regularizer;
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
  // Of a convolution.
  int groups = 1;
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

// Inputs of shape [steps, gates * units] for each example, with the gates in Keras's order. A step that the mask drops
// leaves the state as it is.
struct Recurrence {
  int steps = 0;
  int units = 0;
  int gates = 0;
  // The output is that of every step, or else of the last.
  bool sequences = false;
};

// Each kind's comment gives Op::in -> Op::out. An operand marked ? may be kNoTensor, and dx is the gradient at x.
namespace op {

// () -> x: one of the batch's inputs. Rows beyond the batch are zero.
struct LoadFeatures : InputPlace {};
// x -> y: only the Finish.
struct Elementwise {};
// x, kernel, bias? -> y
struct Dense : Product {};
// dy, kernel -> dx
struct DenseInputGradient : Product {};
// x, dy -> dkernel, dbias?
struct DenseKernelGradient : Product {};
// dy -> dbias: the sums of the columns.
struct BiasGradient {
  int64_t rows = 0;
  int columns = 0;
};
// a, b -> c: `count` products of matrices that lie one after another.
struct Products : Product {
  int64_t count = 0;
  // The operand is stored transposed.
  bool transpose_a = false;
  bool transpose_b = false;
};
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
// inputs, recurrent kernel, mask? -> y, the state that each step started from, gates (notes), cells (notes)
struct Lstm : Recurrence {};
// dy, recurrent kernel, gates, cells, mask? -> dinputs
struct LstmGradient : Recurrence {};
// inputs, recurrent kernel, mask?, recurrent bias? -> y, the state that each step started from, gates (notes)
struct Gru : Recurrence {};
// dy, recurrent kernel, gates, states -> dinputs, the gradient at each step's recurrent product
struct GruGradient : Recurrence {};
// x -> y, over runs of `width` values.
struct Softmax {
  int width = 0;
};
// dy, y -> dx
struct SoftmaxGradient {
  int width = 0;
};
// x, penalty? -> dx: scores the batch against its labels. Rows beyond the batch count for nothing and have no gradient.
struct Loss : Objective {};
// x -> (): writes the batch's rows to Batch::outputs.
struct Output {};

}  // namespace op

using OpKind =
    std::variant<op::LoadFeatures, op::Elementwise, op::Dense, op::DenseInputGradient, op::DenseKernelGradient,
                 op::Conv, op::ConvInputGradient, op::ConvKernelGradient, op::MaxPool, op::MaxPoolGradient,
                 op::AveragePool, op::AveragePoolGradient, op::ShiftChannels, op::BatchNorm, op::BatchNormGradient,
                 op::BiasGradient, op::Products, op::Lstm, op::LstmGradient, op::Gru, op::GruGradient, op::Softmax,
                 op::SoftmaxGradient, op::Loss, op::Output, PortableOp>;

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

  // Null if it is of another kind.
  template <typename Kind>
  const Kind* AsPortable() const {
    return std::get_if<Kind>(std::get_if<PortableOp>(&kind));
  }

  bool Convolves() const { return Is<op::Conv>() || Is<op::ConvInputGradient>() || Is<op::ConvKernelGradient>(); }

  // Its Product, Window or other base, or null if it has none.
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

enum class Pass { kTraining, kEvaluation, kPrediction };

struct Graph {
  Pass pass = Pass::kTraining;
  // The most examples in one run.
  int rows = 0;
  std::vector<Tensor> tensors;
  std::vector<Op> ops;
  // For the loss: one for each class, or none.
  std::vector<float> class_weights;
  // From here on, the flat buffers hold what table_lookup.h describes.
  int64_t vectors_begin = INT64_MAX;

  // For each op, the position from which on, up to `end`, no later op writes a gradient or, with `or_reads`, reads a
  // variable.
  std::vector<int64_t> FinalFrom(bool or_reads, int64_t end = INT64_MAX) const;

  // The gradients that `op` writes whose variables have regularizers.
  std::vector<Tensor> PenalizedBy(const Op& op) const;
};

}  // namespace halyard
