#include "nn/layer.h"
#include "nn/layers/window.h"

namespace halyard {
namespace {

// Everything before the last axis counts as steps.
op::OverSteps StepsOf(const Builder& builder, const Value& x) {
  return {{builder.rows(), static_cast<int>(x.shape.back())}, static_cast<int>(ElementCount(x.shape) / x.shape.back())};
}

// As in Keras, this one takes no notice of a mask.
Value Max(Builder& builder, const Value& x) {
  const op::OverSteps steps = StepsOf(builder, x);
  Value y = {builder.AddActivation({steps.width}), {steps.width}};
  const TensorId maxima = builder.AddNotes(steps.lines * steps.width);
  builder.Emit({op::MaxOfSteps{steps}, {x.id}, {y.id, maxima}});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    Value dx = {builder.AddActivation(x.shape), x.shape};
    builder.Emit(
        {op::MaxOfStepsGradient{steps}, {dy, x.id, maxima}, {dx.id, builder.AddNotes(steps.lines * steps.width)}});
    return dx;
  });
  return y;
}

absl::StatusOr<Value> BuildAverage1D(Builder& builder, const proto::Layer&, const Value& x) {
  RETURN_IF_ERROR(CheckSequence(x));
  const op::OverSteps steps = StepsOf(builder, x);
  Value y = {builder.AddActivation({steps.width}), {steps.width}};
  builder.Emit({op::AverageSteps{steps}, {x.id, x.mask}, {y.id, builder.AddNotes(steps.lines * steps.width)}});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    return builder.Emit(op::AverageStepsGradient{steps}, {dy, x.mask}, x.shape);
  });
  return y;
}

absl::StatusOr<Value> BuildMax1D(Builder& builder, const proto::Layer&, const Value& x) {
  RETURN_IF_ERROR(CheckSequence(x));
  return Max(builder, x);
}

absl::StatusOr<Value> BuildMax2D(Builder& builder, const proto::Layer&, const Value& x) {
  ASSIGN_OR_RETURN(const Shape image, AsImage(x.shape));
  return Max(builder, {x.id, image});
}

const LayerRegistration kGlobalAveragePooling1D(proto::Layer::kGlobalAveragePooling1D, BuildAverage1D);
const LayerRegistration kGlobalMaxPooling1D(proto::Layer::kGlobalMaxPooling1D, BuildMax1D);
const LayerRegistration kGlobalMaxPooling2D(proto::Layer::kGlobalMaxPooling2D, BuildMax2D);

}  // namespace
}  // namespace halyard
