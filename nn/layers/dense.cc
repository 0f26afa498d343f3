#include "nn/layer.h"
#include "nn/layers/activation.h"
#include "nn/layers/linear.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const int64_t in = x.shape.back(), units = layer.dense().units();
  const KernelAndBias weights =
      AddWeights(builder, layer.name(), layer.dense(), {in, units}, Fans::Of(in, units), {units});
  return Activate(builder, layer.dense().activation(), Project(builder, weights, x, units));
}

const LayerRegistration kDense(proto::Layer::kDense, Build);

}  // namespace
}  // namespace halyard
