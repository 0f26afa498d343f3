#pragma once

#include <map>

#include "nn/backend/cpu/onednn.h"
#include "nn/backend/cpu/tiling.h"
#include "nn/backend/cpu/winograd.h"

namespace halyard::cpu {

// A Finish with its operands, which are in the format of the values that it acts on.
struct PlacedFinish {
  Finish finish;
  Place addend, gate;

  // On `count` values from `at` on.
  void Apply(const Frame& frame, uint64_t mask_key, Place in, Place out, int64_t at, int64_t count) const;
};

// Turns each op into steps. An image stays in the format that its convolution wrote until a reader needs another.
class Compiler {
 public:
  Compiler(const Graph& graph, const Examples& examples, StepList& steps, CpuPrecision precision)
      : graph_(graph),
        examples_(examples),
        final_from_(graph.FinalFrom(/*or_reads=*/false, graph.vectors_begin)),
        tiling_(graph, steps.threads()),
        steps_(steps),
        dnn_(steps, precision) {}

  void Compile();

 private:
  void Compile(const Op& op);

  // In row_ops.cc.
  void Add(const op::LoadFeatures& input, const Op& op);
  void Add(const op::Elementwise&, const Op& op);
  void Add(const op::ShiftChannels& shift, const Op& op);
  void Add(const op::Softmax& softmax, const Op& op);
  void Add(const op::SoftmaxGradient& softmax, const Op& op);
  // In output_ops.cc.
  void Add(const op::Loss& loss, const Op& op);
  void Add(const op::Output&, const Op& op);
  // In portable_ops.cc.
  void Add(const PortableOp& kind, const Op& op);
  void AddLines(const PortableOp& op, const std::vector<Place>& in, const std::vector<Place>& out);
  // In product_ops.cc.
  void Add(const op::Dense& product, const Op& op);
  void Add(const op::DenseInputGradient& product, const Op& op);
  void Add(const op::DenseKernelGradient& product, const Op& op);
  void Add(const op::BiasGradient& matrix, const Op& op);
  void Add(const op::Products& products, const Op& op);
  void AddBiasGradient(const op::BiasGradient& matrix, Place dy, Place dbias);
  void AddProduct(const PlacedProduct& product);
  // With `transposed`, `size` is that of the product with the kernel's transpose.
  void AddRecurrentProduct(const Product& size, Place x, Place kernel, bool transposed, Place y);
  Place Packed(const op::Products& size, Place kernel);
  // In recurrent_ops.cc.
  void Add(const op::Gru& gru, const Op& op);
  void Add(const op::GruGradient& gru, const Op& op);
  void Add(const op::Lstm& lstm, const Op& op);
  void Add(const op::LstmGradient& lstm, const Op& op);
  // In image_ops.cc.
  void Add(const op::Conv& window, const Op& op);
  void Add(const op::ConvInputGradient& window, const Op& op);
  void Add(const op::ConvKernelGradient& window, const Op& op);
  void Add(const op::MaxPool& window, const Op& op);
  void Add(const op::MaxPoolGradient& window, const Op& op);
  void Add(const op::AveragePool& window, const Op& op);
  void Add(const op::AveragePoolGradient& window, const Op& op);
  // In winograd_ops.cc. The rule is fixed, never timed, so that runs are repeatable.
  bool SuitsWinograd(const Window& window) const;
  void AddWinograd(const Winograd& conv, bool backward, const Op& op);
  void AddWinogradKernelGradient(const Winograd& conv, const Op& op, Place dkernel, Place dbias);
  // In normalization_ops.cc.
  void Add(const op::BatchNorm& norm, const Op& op);
  void Add(const op::BatchNormGradient& norm, const Op& op);

  Range Whole() const { return {0, graph_.rows}; }
  int64_t WidthOf(TensorId id) const { return graph_.tensors[id].size / graph_.rows; }
  Copies& Held(TensorId id, Range part) { return copies_[{id, part.begin, part.end}]; }

  // The current rows of a tensor that is stored whole, in the graph's order.
  Stored Slice(TensorId id, Place whole) const;
  // The current rows of an activation, whether it was written whole or in tiles.
  Copies& CopiesOf(TensorId id);
  // An operand, in the graph's order.
  Place Plain(TensorId id);
  // An image of so many channels: as it is stored if kernels can read that, and otherwise in the graph's order.
  Stored Blocked(TensorId id, int channels);
  static int BlockOf(const Stored& image, int channels) {
    return image.format ? ChannelBlock(*image.format) : channels;
  }

  // In the arena, unless the tensor would only be copied from there to a table's gradients.
  Place RoomFor(TensorId id);
  // Room for a result in the graph's order. Tiles write straight into the whole.
  Place New(TensorId id);
  // Room for a result that is stored like another tensor.
  Place NewLike(TensorId id, Stored model);
  Place NewFloats(int64_t count) { return steps_.NewBuffer(count * sizeof(float)); }
  Place NewNotes(TensorId id) { return NewLike(id, {.floats = graph_.tensors[id].size * rows_ / graph_.rows}); }

  // True if the op's Finish is a ReLU alone, which the caller then applies.
  bool TakeRelu();
  // The op's Finish, for the caller to apply to values in `format`. If that cannot be, or not `wanted`, it is one that
  // does nothing.
  PlacedFinish TakeFinish(const Format& format, bool wanted = true);
  PlacedFinish PlaceFinish(const Format& format);
  // In place if `in` is `out`.
  void AddFinish(TensorId in, TensorId out);

  const Graph& graph_;
  const Examples& examples_;
  const std::vector<int64_t> final_from_;
  int64_t announced_ = INT64_MAX;
  const Tiling tiling_;
  StepList& steps_;
  OneDnn dnn_;
  // By tensor and rows.
  std::map<std::tuple<TensorId, int64_t, int64_t>, Copies> copies_;
  // How each max pool's input was stored, by its choices and first row.
  std::map<std::pair<TensorId, int64_t>, Stored> pooled_from_;
  // Recurrent kernels as products.h packs them, by their place and whether they are transposed.
  std::map<std::tuple<Storage, int64_t, bool>, Place> packed_;
  // The current op's rows, how many they are, and what is left to do of its Finish.
  Range part_;
  int rows_ = 0;
  Finish finish_;
};

}  // namespace halyard::cpu
