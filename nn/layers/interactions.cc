#include "nn/layer.h"
#include "nn/layers/merging.h"

namespace halyard {
namespace {

// Beyond this, an example's products would not fit a tensor's index.
constexpr int kMostVectors = 4096;

// All the inputs' vectors, as one value of shape (vectors, width).
absl::StatusOr<Value> VectorsOf(Builder& builder, std::span<const Value> inputs) {
  std::vector<Value> parts;
  int64_t count = 0;
  for (const Value& input : inputs) {
    if (input.shape.size() > 2 || input.shape.back() != inputs[0].shape.back()) {
      return BadInput("its inputs must have shape (width) or (vectors, width), with one width, but ",
                      inputs.size() > 1 ? "the first has " + ShapeText(inputs[0].shape) + " and " : "", "one has ",
                      ShapeText(input.shape));
    }
    parts.push_back({input.id, {ElementCount(input.shape) / input.shape.back(), input.shape.back()}});
    count += parts.back().shape[0];
  }
  if (count < 2 || count > kMostVectors) return BadInput("needs from 2 to ", kMostVectors, " vectors, but has ", count);
  return parts.size() == 1 ? parts[0] : Concatenate(builder, parts, 0);
}

absl::StatusOr<Value> BuildDotInteraction(Builder& builder, const proto::Layer&, std::span<const Value> inputs) {
  ASSIGN_OR_RETURN(const Value x, VectorsOf(builder, inputs));
  const int64_t vectors = x.shape[0], width = x.shape[1], rows = builder.rows();
  const op::OverVectors triangle = {{rows, op::OverVectors::PairsOf(vectors)}, static_cast<int>(vectors)};
  const Value all =
      builder.Emit(op::Products{{vectors, width, vectors}, rows, false, true}, {x.id, x.id}, {vectors, vectors});
  Value y = builder.Emit(op::LowerTriangle{triangle}, {all.id}, {triangle.width});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    const Value weights = builder.Emit(op::Mirror{triangle}, {dy}, all.shape);
    return builder.Emit(op::Products{{vectors, vectors, width}, rows}, {weights.id, x.id}, x.shape);
  });
  return y;
}

absl::StatusOr<Value> BuildFactorizationMachine(Builder& builder, const proto::Layer&, std::span<const Value> inputs) {
  ASSIGN_OR_RETURN(const Value x, VectorsOf(builder, inputs));
  const op::OverVectors over = {{builder.rows(), static_cast<int>(x.shape[1])}, static_cast<int>(x.shape[0])};
  Value y = {builder.AddActivation({1}), {1}};
  const TensorId sums = builder.AddNotes(over.lines * over.width);
  builder.Emit({op::SumOfPairs{over}, {x.id}, {y.id, sums}});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    return builder.Emit(op::SumOfPairsGradient{over}, {dy, x.id, sums}, x.shape);
  });
  return y;
}

const LayerRegistration kDotInteraction(proto::Layer::kDotInteraction, BuildDotInteraction);
const LayerRegistration kFactorizationMachine(proto::Layer::kFactorizationMachine, BuildFactorizationMachine);

}  // namespace
}  // namespace halyard
