#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  if (x.shape.size() < 2) return CheckSequence(x);
  const Lines steps = builder.LinesOf(x);
  const TensorId mask = builder
                            .Emit(op::FindSteps{steps, static_cast<float>(layer.masking().mask_value())}, {x.id},
                                  Shape(x.shape.begin(), x.shape.end() - 1))
                            .id;
  Value y = builder.EmitLike({x.id, x.shape, mask}, op::KeepSteps{steps}, {x.id, mask});
  builder.Differentiate(x, y,
                        [=, &builder](TensorId dy) { return builder.Emit(op::KeepSteps{steps}, {dy, mask}, x.shape); });
  return y;
}

const LayerRegistration kMasking(proto::Layer::kMasking, Build);

}  // namespace
}  // namespace halyard
