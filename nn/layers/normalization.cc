#include "nn/initializers.h"
#include "nn/layer.h"

namespace halyard {
namespace {

struct Affine {
  TensorId gamma = kNoTensor;
  TensorId beta = kNoTensor;
};

Affine AddAffine(Builder& builder, const std::string& name, const auto& norm, int64_t channels) {
  const Fans fans = Fans::Of(channels, channels);
  Affine affine;
  if (norm.scale())
    affine.gamma = builder.AddVariable(name + "/gamma", {channels}, Initially(norm.gamma_initializer(), fans));
  if (norm.center())
    affine.beta = builder.AddVariable(name + "/beta", {channels}, Initially(norm.beta_initializer(), fans));
  return affine;
}

absl::StatusOr<Value> BuildBatch(Builder& builder, const proto::Layer& layer, const Value& x) {
  const bool frozen = builder.frozen();
  if (x.mask != kNoTensor && !frozen) {
    return BadInput("its input has a mask, but its statistics would count the padding; use layer_normalization");
  }
  const proto::BatchNormalization& norm = layer.batch_normalization();
  const int channels = x.shape.back();
  const auto statistic = [&](const char* name, double value) {
    proto::Variable how = Constant(value);
    how.set_statistic(true);
    return builder.AddVariable(layer.name() + name, {channels}, how);
  };
  const Affine affine = AddAffine(builder, layer.name(), norm, channels);
  const TensorId mean = statistic("/moving_mean", 0);
  const TensorId variance = statistic("/moving_variance", 1);
  const Normalization geometry = {ElementCount(x.shape) / channels, channels, static_cast<float>(norm.epsilon()),
                                  static_cast<float>(norm.momentum())};
  Value y = {builder.AddActivation(x.shape), x.shape, x.mask};
  const TensorId moments = builder.AddNotes(2 * int64_t{channels});
  const auto delta = [&](TensorId moving) { return builder.GradientOf(builder.training() ? moving : kNoTensor); };
  builder.Emit({op::BatchNorm{geometry},
                {x.id, affine.gamma, affine.beta, mean, variance},
                {y.id, moments, delta(mean), delta(variance)}});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    if (frozen) {
      return builder.Emit(op::FrozenNormGradient{{builder.LinesOf(x), geometry.epsilon}}, {dy, affine.gamma, variance},
                          x.shape);
    }
    Value dx = {builder.AddActivation(x.shape), x.shape};
    builder.Emit({op::BatchNormGradient{geometry},
                  {dy, x.id, moments, affine.gamma},
                  {dx.id, builder.GradientOf(affine.gamma), builder.GradientOf(affine.beta)}});
    return dx;
  });
  return y;
}

absl::StatusOr<Value> BuildLayer(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::LayerNormalization& norm = layer.layer_normalization();
  const Affine affine = AddAffine(builder, layer.name(), norm, x.shape.back());
  const op::Standardization lines = {builder.LinesOf(x), static_cast<float>(norm.epsilon())};
  Value y = builder.EmitLike(x, op::LayerNorm{lines}, {x.id, affine.gamma, affine.beta});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    Value dx = {builder.AddActivation(x.shape), x.shape};
    const TensorId terms = builder.AddActivation(x.shape);
    const op::BiasGradient sums = {lines.lines, lines.width};
    builder.Emit({sums, {dy}, {builder.GradientOf(affine.beta)}});
    builder.Emit({op::LayerNormGradient{lines}, {dy, x.id, affine.gamma}, {dx.id, terms}});
    builder.Emit({sums, {terms}, {builder.GradientOf(affine.gamma)}});
    return dx;
  });
  return y;
}

const LayerRegistration kBatchNormalization(proto::Layer::kBatchNormalization, BuildBatch);
const LayerRegistration kLayerNormalization(proto::Layer::kLayerNormalization, BuildLayer);

}  // namespace
}  // namespace halyard
