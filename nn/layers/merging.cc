#include "nn/layers/merging.h"

#include <algorithm>

#include "nn/layer.h"

namespace halyard {
namespace {

TensorId EitherMask(Builder& builder, const Value& a, const Value& b) {
  if (a.mask == kNoTensor || b.mask == kNoTensor) return kNoTensor;
  if (a.mask == b.mask) return a.mask;
  return builder.Emit(op::Elementwise{}, {a.mask}, Shape(a.shape.begin(), a.shape.end() - 1), {.addend = b.mask}).id;
}

absl::Status CheckSeveral(std::span<const Value> inputs) {
  return inputs.size() > 1 ? absl::OkStatus() : BadInput("needs two or more names in \"inputs\"");
}

absl::StatusOr<Value> BuildAdd(Builder& builder, const proto::Layer&, std::span<const Value> inputs) {
  RETURN_IF_ERROR(CheckSeveral(inputs));
  Value sum = inputs[0];
  for (const Value& term : inputs.subspan(1)) {
    if (term.shape != sum.shape) {
      return BadInput("its inputs must have one shape, but have ", ShapeText(sum.shape), " and ",
                      ShapeText(term.shape));
    }
    sum = Sum(builder, sum, term);
  }
  return sum;
}

// The values that lie together from `axis` on.
int RunOf(const Shape& shape, size_t axis) {
  return std::min(ElementCount(std::span(shape).subspan(axis)), kMaxElements);
}

// In halves, so that many inputs cost few passes.
Value Join(Builder& builder, std::span<const Value> parts, size_t axis) {
  if (parts.size() == 1) return parts[0];
  const Value left = Join(builder, parts.first(parts.size() / 2), axis);
  const Value right = Join(builder, parts.subspan(parts.size() / 2), axis);
  Shape shape = left.shape;
  shape[axis] += right.shape[axis];
  const int left_width = RunOf(left.shape, axis);
  Value y = builder.Emit(op::Join{{builder.LinesOf(left, left_width).lines, RunOf(shape, axis)}, left_width},
                         {left.id, right.id}, shape);
  if (axis + 1 == shape.size()) y.mask = EitherMask(builder, left, right);
  return y;
}

// Along an axis of steps, the masks are joined too.
TensorId JoinMasks(Builder& builder, std::span<const Value> parts, size_t axis) {
  if (std::ranges::count(parts, kNoTensor, &Value::mask) == parts.size()) return kNoTensor;
  std::vector<Value> masks;
  for (const Value& part : parts) {
    const Shape steps(part.shape.begin(), part.shape.end() - 1);
    // Nothing equals NaN, so this mask keeps every step.
    masks.push_back(part.mask != kNoTensor ? Value{part.mask, steps}
                                           : builder.Emit(op::FindSteps{builder.LinesOf(part), NAN}, {part.id}, steps));
  }
  return Join(builder, masks, axis).id;
}

absl::StatusOr<Value> BuildConcatenate(Builder& builder, const proto::Layer& layer, std::span<const Value> inputs) {
  RETURN_IF_ERROR(CheckSeveral(inputs));
  const int rank = inputs[0].shape.size();
  const int given = layer.concatenate().axis();
  if (given == 0 || given > rank || given < -rank) {
    return BadInput("axis is ", given, ", but for inputs of shape ", ShapeText(inputs[0].shape),
                    " it must be from 1 to ", rank, " or from ", -rank, " to -1; axis 0 is the batch's");
  }
  const int axis = given > 0 ? given - 1 : rank + given;
  for (const Value& input : inputs) {
    Shape others = input.shape;
    if (others.size() == rank) others[axis] = inputs[0].shape[axis];
    if (others == inputs[0].shape) continue;
    return BadInput("its inputs may differ only along axis ", given, ", but have shapes ", ShapeText(inputs[0].shape),
                    " and ", ShapeText(input.shape), others.size() != rank ? "; flatten or reshape one of them" : "");
  }
  return Concatenate(builder, inputs, axis);
}

const LayerRegistration kAdd(proto::Layer::kAdd, BuildAdd);
const LayerRegistration kConcatenate(proto::Layer::kConcatenate, BuildConcatenate);

}  // namespace

Value Concatenate(Builder& builder, std::span<const Value> inputs, int axis) {
  Value y = Join(builder, inputs, axis);
  if (axis + 1 < y.shape.size()) y.mask = JoinMasks(builder, inputs, axis);
  int64_t start = 0;
  for (const Value& input : inputs) {
    const op::ShiftChannels slice = {RunOf(y.shape, axis), RunOf(input.shape, axis), -static_cast<int>(start)};
    builder.Differentiate(input, y, [=, &builder](TensorId dy) { return builder.Emit(slice, {dy}, input.shape); });
    start += slice.out_channels;
  }
  return y;
}

Value Sum(Builder& builder, const Value& a, const Value& b) {
  // The sum can be fused into the op that comes later.
  Value sum = builder.Emit(op::Elementwise{}, {std::max(a.id, b.id)}, a.shape, {.addend = std::min(a.id, b.id)});
  sum.mask = EitherMask(builder, a, b);
  for (const Value& term : {a, b}) {
    builder.Differentiate(term, sum, [shape = sum.shape](TensorId dy) { return Value{dy, shape}; });
  }
  return sum;
}

}  // namespace halyard
