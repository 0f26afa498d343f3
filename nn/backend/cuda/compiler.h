#pragma once

#include <map>

#include "nn/backend/cuda/card.h"
#include "nn/backend/cuda/launch_list.h"

namespace halyard::cuda {

// Up to here, one block sums a column of a gradient sooner than many that then add up their shares.
inline constexpr int64_t kMostRowsInOneBlock = 512;

// Turns each op into launches. Activations lie in the graph's order. Use it under the card's lock.
class Compiler {
 public:
  Compiler(const Graph& graph, const Examples& examples, GpuPrecision precision, Card& card, LaunchList& list)
      : graph_(graph),
        examples_(examples),
        precision_(precision),
        card_(card),
        list_(list),
        buffers_(graph.tensors.size()) {}

  void Compile();

 private:
  // What is still to be done to a result, before its operands have addresses.
  struct PendingTail {
    Tail tail;
    Operand addend, gate, bias;

    void TakeBias(Operand given, int width) { bias = given, tail.bias_width = given.exists() ? width : 0; }
    bool DoesNothing() const { return tail.finish.DoesNothing() && !bias.exists(); }
    Tail In(const Lane& lane) const;
  };
  struct PendingSums {
    Operand totals, x, moments;
    // In doubles, among all of the step's totals.
    int64_t offset = 0;

    ChannelSums In(const Lane& lane) const;
  };
  using TailedStep = std::function<void(const Lane&, const Tail&, void* out)>;

  // In map_ops.cc.
  void Add(const op::LoadFeatures& input, const Op& op);
  void Add(const op::Elementwise&, const Op& op);
  void Add(const op::ShiftChannels& shift, const Op& op);
  void Add(const op::MaxPool& window, const Op& op);
  void Add(const op::MaxPoolGradient& window, const Op& op);
  void Add(const op::AveragePool& window, const Op& op);
  void Add(const op::AveragePoolGradient& window, const Op& op);
  void Add(const op::BatchNorm& norm, const Op& op);
  void Add(const op::BatchNormGradient& norm, const Op& op);
  void Add(const op::Softmax& softmax, const Op& op);
  void Add(const op::SoftmaxGradient& softmax, const Op& op);
  void Add(const op::Loss& loss, const Op& op);
  void Add(const op::Output&, const Op& op);
  void Add(const PortableOp& kind, const Op& op);
  void AddLines(const PortableOp& op, const std::vector<Operand>& in, const std::vector<Operand>& out);
  void AddPenaltyGradients(const Op& op);
  // In product_ops.cc.
  void Add(const op::Dense& product, const Op& op);
  void Add(const op::DenseInputGradient& product, const Op& op);
  void Add(const op::DenseKernelGradient& product, const Op& op);
  void Add(const op::BiasGradient&, const Op& op);
  void Add(const op::Products& products, const Op& op);
  void Add(const op::Gru& gru, const Op& op);
  void Add(const op::GruGradient& gru, const Op& op);
  void Add(const op::Lstm& lstm, const Op& op);
  void Add(const op::LstmGradient& lstm, const Op& op);
  void AddProduct(const Multiplication& product, Operand a, Operand b, Operand bias, Operand c, bool branch = false);
  bool FusesProduct(const Recurrence& lstm) const;
  template <typename LaunchStep>
  void AddRecurrence(const Recurrence& lstm, bool forward, Operand recurrent, Operand gates, Operand cells,
                     Operand mask, const std::vector<Operand>& uses, const LaunchStep& launch);
  // In convolution_ops.cc.
  void Add(const op::Conv& window, const Op& op);
  void Add(const op::ConvInputGradient& window, const Op& op);
  void Add(const op::ConvKernelGradient& window, const Op& op);
  bool UsesOwnKernel(const Window& unpadded, Unknown unknown) const;
  void PrepareKernels();
  Operand PaddedInput(const Window& window, TensorId x);

  int64_t BytesFor(int64_t values) const { return values * (precision_ == GpuPrecision::kBfloat16 ? 2 : 4); }
  int64_t SizeOf(TensorId id) const { return graph_.tensors[id].size; }
  Tail PlainTail(int64_t size) const {
    return {.size = static_cast<uint32_t>(size), .width = static_cast<uint32_t>(size / graph_.rows)};
  }

  // A variable or gradient as floats, or an activation, which gets its buffer on first use.
  Operand Of(TensorId id);
  // A variable in the activations' type.
  Operand Weights(TensorId id) const;

  // A step that writes the current op's first result through the op's tail.
  void AddTailed(std::vector<Operand> uses, const Op& op, TailedStep step);
  // Leaves the tail to the next op's kernel if that can apply it for nothing, and otherwise makes a pass for it.
  void ApplyOrHandOn(const Op& op, const Op* next);

  void ClearTotals();
  PendingSums NewSums(int channels, Operand x = {}, Operand moments = {});
  // The sums that the next op takes of this op's result, if it normalizes these channels; the caller then takes them.
  PendingSums SumsForNextOp(const Op& op, int channels);
  void AddBiasGradient(TensorId dy, TensorId dbias);

  const Graph& graph_;
  const Examples& examples_;
  const GpuPrecision precision_;
  Card& card_;
  LaunchList& list_;
  std::vector<Operand> buffers_;
  // Variables in their prepared forms, by KernelForms::by_input.
  std::map<std::pair<TensorId, bool>, Operand> prepared_;
  // Convolutions' inputs with padded channels, by the channels that they were read as.
  std::map<std::pair<TensorId, int>, Operand> padded_;
  Operand totals_;
  // Shared with the launch that clears them, which is added before this is known.
  const std::shared_ptr<int64_t> totals_used_ = std::make_shared<int64_t>();
  // Of the current op's result; and what the op before left to this one, or did for it.
  PendingTail tail_;
  PendingTail handed_on_;
  PendingSums taken_sums_;
};

}  // namespace halyard::cuda
