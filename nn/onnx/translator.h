#pragma once

#include <functional>

#include "nn/model.h"
#include "nn/onnx/writer.h"

namespace halyard {

// Writes the ops of a prediction graph as ONNX nodes, so a layer needs no code here unless it brings a new op. The
// graph has one row, which stands for a batch of any size.
class OnnxTranslator {
 public:
  using Name = OnnxWriter::Name;

  OnnxTranslator(const Model& model, const Examples& form, const float* variables, OnnxWriter& writer)
      : model_(model), graph_(model.graph), form_(form), variables_(variables), writer_(writer) {}

  // Returns the model's output, in that shape.
  Name Translate(const Shape& output_shape);

 private:
  // An activation as it was last written. An image stays in ONNX's order until a reader needs the graph's.
  struct Held {
    Name name;
    // Of one example, in the graph's order.
    Shape shape;
    bool channels_first = false;
  };

  // In translator.cc.
  Held Add(const op::LoadFeatures& input, const Op& op);
  Held Add(const op::Elementwise&, const Op& op);
  Held Add(const op::Activate& activate, const Op& op);
  Held Add(const op::Softmax& softmax, const Op& op);
  Held Add(const op::Dense& dense, const Op& op);
  Held Add(const op::Conv& conv, const Op& op);
  Held Add(const op::MaxPool& pool, const Op& op) { return AddPool("MaxPool", pool, op); }
  Held Add(const op::AveragePool& pool, const Op& op) { return AddPool("AveragePool", pool, op); }
  Held Add(const op::ShiftChannels& shift, const Op& op);
  Held Add(const op::BatchNorm& norm, const Op& op);
  Held Add(const op::LayerNorm& norm, const Op& op);
  Held Add(const op::Join& join, const Op& op);
  Held AddPool(const std::string& type, const Window& window, const Op& op);
  // In sequence_ops.cc.
  Held Add(const op::Embed& embed, const Op& op);
  Held Add(const op::FindSteps& find, const Op& op);
  Held Add(const op::KeepSteps& keep, const Op& op);
  Held Add(const op::AverageSteps& pool, const Op& op);
  Held Add(const op::MaxOfSteps& pool, const Op& op);
  Held Add(const op::SwapAxes& swap, const Op& op);
  Held Add(const op::Products& products, const Op& op);
  Held Add(const op::SumOfPairs& pairs, const Op& op);
  Held Add(const op::LowerTriangle& triangle, const Op& op);
  Held Add(const op::MaskScores& mask, const Op& op);
  Held Add(const op::Lstm& lstm, const Op& op);
  Held Add(const op::Gru& gru, const Op& op);
  Held AddRecurrence(const Recurrence& recurrence, const Op& op, const std::string& type,
                     const std::vector<int>& gate_order, TensorId recurrent_bias, OnnxWriter::Attributes attributes);

  Name Node(const std::string& type, const std::vector<Name>& inputs, const OnnxWriter::Attributes& attributes = {}) {
    return writer_.Node(type, inputs, attributes);
  }
  Name Reshape(const Name& value, Shape shape);
  Name As(TensorId id, const Shape& shape, bool channels_first = false);
  // With a last axis of `width`.
  Held InLines(TensorId id, int64_t width);
  // True for the steps that a mask keeps.
  Name Kept(TensorId mask, const Shape& shape);
  const Input& InputAt(const InputPlace& place) const;

  const float* ValuesOf(TensorId variable) const { return variables_ + graph_.tensors[variable].offset; }
  // A constant under the variable's name. Its value i is the variable's value `source(i)`.
  Name Variable(TensorId id, const Shape& shape, const std::function<int64_t(int64_t)>& source = std::identity());
  // One for each channel: the variable, or `absent` if there is none.
  Name VariableOr(TensorId id, int64_t channels, float absent);

  const Model& model_;
  const Graph& graph_;
  const Examples& form_;
  const float* variables_;
  OnnxWriter& writer_;
  std::map<TensorId, Held> held_;
};

}  // namespace halyard
