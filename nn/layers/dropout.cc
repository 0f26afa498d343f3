#include "nn/layers/dropout.h"

#include "base/hash.h"
#include "nn/layer.h"

namespace halyard {
namespace {

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  return Dropout(builder, layer.name(), layer.dropout().rate(), x);
}

const LayerRegistration kDropout(proto::Layer::kDropout, Build);

}  // namespace

Value Dropout(Builder& builder, const std::string& name, double rate, const Value& x) {
  // Not the data's own input any more, whether or not this pass drops values.
  if (!builder.training() || rate == 0) return {x.id, x.shape, x.mask};
  const Finish mask = {.scale = static_cast<float>(1 / (1 - rate)),
                       .drop_threshold = static_cast<uint32_t>(rate * 0x1p32),
                       .drop_stream = StableHash(name)};
  Value y = builder.EmitLike(x, op::Elementwise{}, {x.id}, mask);
  // The mask is computed again, which is faster than reading a stored one.
  builder.Differentiate(x, y,
                        [=, &builder](TensorId dy) { return builder.Emit(op::Elementwise{}, {dy}, x.shape, mask); });
  return y;
}

}  // namespace halyard
