#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::BatchNormalization& norm = layer.batch_normalization();
  const int channels = x.shape.back();
  const auto variable = [&](const char* name, double value, bool statistic) {
    proto::Variable how;
    how.set_constant(value);
    if (statistic) how.set_statistic(true);
    return builder.AddVariable(layer.name() + name, {channels}, how);
  };
  const TensorId gamma = norm.scale() ? variable("/gamma", 1, false) : kNoTensor;
  const TensorId beta = norm.center() ? variable("/beta", 0, false) : kNoTensor;
  const TensorId mean = variable("/moving_mean", 0, true);
  const TensorId variance = variable("/moving_variance", 1, true);
  const Normalization geometry = {ElementCount(x.shape) / channels, channels, static_cast<float>(norm.epsilon()),
                                  static_cast<float>(norm.momentum())};
  Value y = {builder.AddActivation(x.shape), x.shape};
  const TensorId moments = builder.AddNotes(2 * int64_t{channels});
  const auto delta = [&](TensorId moving) { return builder.GradientOf(builder.training() ? moving : kNoTensor); };
  builder.Emit(
      {op::BatchNorm{geometry}, {x.id, gamma, beta, mean, variance}, {y.id, moments, delta(mean), delta(variance)}});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    Value dx = {builder.AddActivation(x.shape), x.shape};
    builder.Emit({op::BatchNormGradient{geometry},
                  {dy, x.id, moments, gamma},
                  {dx.id, builder.GradientOf(gamma), builder.GradientOf(beta)}});
    return dx;
  });
  return y;
}

const LayerRegistration kBatchNormalization(proto::Layer::kBatchNormalization, Build);

}  // namespace
}  // namespace halyard
