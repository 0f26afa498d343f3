// Embeddings, interactions, masks, attention and recurrence.
#include "nn/onnx/translator.h"

namespace halyard {

OnnxTranslator::Name OnnxTranslator::Kept(TensorId mask, const Shape& shape) {
  return Node("Greater", {As(mask, shape), writer_.Float(0)});
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Embed& embed, const Op& op) {
  const Name ids = Reshape(Node("Cast", {InputAt(embed.input).name}, {{"to", OnnxWriter::kInt64}}), {embed.count});
  // An id is positive exactly if the mask keeps it.
  if (op.out[1] != kNoTensor) held_[op.out[1]] = {Node("Cast", {ids}, {{"to", OnnxWriter::kFloat}}), {embed.count}};
  return {Node("Gather", {Variable(op.in[0], {embed.table_rows, embed.width}), ids}), {embed.count, embed.width}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::FindSteps& find, const Op& op) {
  const Name differs =
      Node("Not", {Node("Equal", {As(op.in[0], {find.lines, find.width}), writer_.Float(find.padding)})});
  return {Node("ReduceMax", {Node("Cast", {differs}, {{"to", OnnxWriter::kFloat}})}, {{"axes", Shape{2}}}),
          {find.lines, 1}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::KeepSteps& keep, const Op& op) {
  const Shape shape = {keep.lines, keep.width};
  return {Node("Where", {Kept(op.in[1], {keep.lines, 1}), As(op.in[0], shape), writer_.Float(0)}), shape};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::AverageSteps& pool, const Op& op) {
  const Name x = As(op.in[0], {pool.steps, pool.width});
  if (op.in[1] == kNoTensor) return {Node("ReduceMean", {x}, {{"axes", Shape{1}}}), {1, pool.width}};
  const Name kept = Node("Cast", {Kept(op.in[1], {pool.steps, 1})}, {{"to", OnnxWriter::kFloat}});
  const Name count = Node("Max", {Node("ReduceSum", {kept, writer_.Integers({1})}), writer_.Float(1)});
  return {Node("Div", {Node("ReduceSum", {Node("Mul", {x, kept}), writer_.Integers({1})}), count}), {1, pool.width}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::MaxOfSteps& pool, const Op& op) {
  return {Node("ReduceMax", {As(op.in[0], {pool.steps, pool.width})}, {{"axes", Shape{1}}}), {1, pool.width}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::SwapAxes& swap, const Op& op) {
  return {Node("Transpose", {As(op.in[0], {swap.first, swap.second, swap.width})}, {{"perm", Shape{0, 2, 1, 3}}}),
          {swap.second, swap.first, swap.width}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Products& products, const Op& op) {
  const auto matrices = [&](TensorId id, int64_t rows, int64_t columns, bool transposed) {
    return transposed ? Node("Transpose", {As(id, {products.count, columns, rows})}, {{"perm", Shape{0, 1, 3, 2}}})
                      : As(id, {products.count, rows, columns});
  };
  return {Node("MatMul", {matrices(op.in[0], products.rows, products.in, products.transpose_a),
                          matrices(op.in[1], products.in, products.out, products.transpose_b)}),
          {products.count, products.rows, products.out}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::SumOfPairs& pairs, const Op& op) {
  const Name x = As(op.in[0], {pairs.vectors, pairs.width});
  const Name before = Node("CumSum", {x, Node("Squeeze", {writer_.Integers({1})})}, {{"exclusive", int64_t{1}}});
  return {Node("ReduceSum", {Node("Mul", {x, before}), writer_.Integers({1, 2})}), {1, 1}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::LowerTriangle& triangle, const Op& op) {
  Shape places;
  for (int64_t row = 0; row < triangle.vectors; ++row) {
    for (int64_t column = 0; column < row; ++column) places.push_back(row * triangle.vectors + column);
  }
  const Name matrix = As(op.in[0], {int64_t{triangle.vectors} * triangle.vectors});
  return {Node("Gather", {matrix, writer_.Integers(places)}, {{"axis", int64_t{1}}}), {triangle.width}};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::MaskScores& mask, const Op& op) {
  const Shape shape = {mask.heads, mask.queries, mask.width};
  Name y = Node("Mul", {As(op.in[0], shape), writer_.Float(mask.scale)});
  const auto keep = [&](const Name& seen) { y = Node("Where", {seen, y, writer_.Float(mask.fill)}); };
  if (op.in[1] != kNoTensor) keep(Kept(op.in[1], {1, mask.queries, 1}));
  if (op.in[2] != kNoTensor) keep(Kept(op.in[2], {1, 1, mask.width}));
  if (mask.causal) keep(Node("GreaterOrEqual", {writer_.Count({mask.queries, 1}), writer_.Count({mask.width})}));
  return {y, shape};
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Lstm& lstm, const Op& op) {
  // Keras's input, forget, candidate and output gates are ONNX's input, output, forget and candidate.
  return AddRecurrence(lstm, op, "LSTM", {0, 3, 1, 2}, kNoTensor, {});
}

OnnxTranslator::Held OnnxTranslator::Add(const op::Gru& gru, const Op& op) {
  return AddRecurrence(gru, op, "GRU", {0, 1, 2}, op.in[3], {{"linear_before_reset", int64_t{1}}});
}

// ONNX's nodes know padding only at a sequence's end. So the steps that a mask keeps move to the front, and afterwards
// each step takes the output of the last kept one, or zeros if there is none yet.
OnnxTranslator::Held OnnxTranslator::AddRecurrence(const Recurrence& recurrence, const Op& op, const std::string& type,
                                                   const std::vector<int>& gate_order, TensorId recurrent_bias,
                                                   OnnxWriter::Attributes attributes) {
  const Op& projection = (&op)[-1];
  const int64_t steps = recurrence.steps, units = recurrence.units, gated = recurrence.gates * units;
  const int64_t features = projection.As<Product>()->in;
  const auto column = [&](int64_t row) { return gate_order[row / units] * units + row % units; };
  const auto kernel = [&](TensorId id, int64_t in) {
    return Variable(id, {1, gated, in}, [&](int64_t i) { return i % in * gated + column(i / in); });
  };
  std::vector<float> biases;
  for (const TensorId id : {projection.in[2], recurrent_bias}) {
    for (int64_t row = 0; row < gated; ++row) biases.push_back(id != kNoTensor ? ValuesOf(id)[column(row)] : 0);
  }
  const auto pick = [&](const Name& sequences, const Name& numbers) {
    return Node("GatherND", {sequences, Reshape(numbers, {steps, 1})}, {{"batch_dims", int64_t{1}}});
  };

  const bool masked = op.in[2] != kNoTensor;
  Name x = As(projection.in[0], {steps, features}), kept;
  if (masked) {
    kept = Node("Cast", {Kept(op.in[2], {steps})}, {{"to", OnnxWriter::kFloat}});
    const Name priority = Node("Sub", {Node("Mul", {kept, writer_.Float(steps)}), writer_.Count({steps})});
    x = pick(x, writer_.Node("TopK", {priority, writer_.Integers({steps})}, {}, /*outputs=*/2));
  }
  attributes["hidden_size"] = units;
  Name y = Node(type,
                {Node("Transpose", {x}, {{"perm", Shape{1, 0, 2}}}), kernel(projection.in[1], features),
                 kernel(op.in[1], units), writer_.Floats("", {1, 2 * gated}, biases)},
                attributes);
  y = Reshape(Node("Transpose", {y}, {{"perm", Shape{2, 0, 1, 3}}}), {steps, units});
  if (masked) {
    const Name axis = Node("Squeeze", {writer_.Integers({1})});
    const Name counts = Node("Cast", {Node("CumSum", {kept, axis})}, {{"to", OnnxWriter::kInt64}});
    y = pick(Node("Pad", {y, writer_.Integers({0, 1, 0, 0, 0, 0})}), counts);
  }
  if (recurrence.sequences) return {y, {steps, units}};
  return {Node("Gather", {y, writer_.Integers({steps - 1})}, {{"axis", int64_t{1}}}), {1, units}};
}

}  // namespace halyard
