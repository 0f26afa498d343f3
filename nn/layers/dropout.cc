#include "base/hash.h"
#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  const double rate = layer.dropout().rate();
  if (!builder.training() || rate == 0) return x;
  const Finish mask = {.scale = static_cast<float>(1 / (1 - rate)),
                       .drop_threshold = static_cast<uint32_t>(rate * 0x1p32),
                       .drop_stream = StableHash(layer.name())};
  Value y = builder.Emit(op::Elementwise{}, {x.id}, x.shape, mask);
  // The mask is computed again, which is faster than reading a stored one.
  builder.Differentiate(x, y,
                        [=, &builder](TensorId dy) { return builder.Emit(op::Elementwise{}, {dy}, x.shape, mask); });
  return y;
}

const LayerRegistration kDropout(proto::Layer::kDropout, Build);

}  // namespace
}  // namespace halyard
