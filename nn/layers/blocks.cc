#include "nn/layer.h"
#include "nn/layers/activation.h"

namespace halyard {
namespace {

absl::StatusOr<Value> BuildResidual(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::Residual& block = layer.residual();
  // The shortcut comes first, so that the sum can be fused into the last of the layers.
  ASSIGN_OR_RETURN(const Value shortcut, BuildLayers(builder, block.shortcut(), layer.name() + "/", x));
  ASSIGN_OR_RETURN(const Value body, BuildLayers(builder, block.layers(), layer.name() + "/", x));
  if (body.shape != shortcut.shape) {
    return BadInput("its layers give shape ", ShapeText(body.shape), " and its shortcut ", ShapeText(shortcut.shape),
                    "; give it a shortcut that makes them equal");
  }
  const Value sum = builder.Emit(op::Elementwise{}, {body.id}, body.shape, {.addend = shortcut.id});
  for (const Value& term : {body, shortcut}) {
    builder.Differentiate(term, sum, [shape = sum.shape](TensorId dy) { return Value{dy, shape}; });
  }
  return Activate(builder, block.activation(), sum);
}

absl::StatusOr<Value> BuildRepeat(Builder& builder, const proto::Layer& layer, const Value& x) {
  Value y = x;
  for (int i = 0; i < layer.repeat().count(); ++i) {
    ASSIGN_OR_RETURN(y, BuildLayers(builder, layer.repeat().layers(), absl::StrCat(layer.name(), "/", i, "/"), y));
  }
  return y;
}

const LayerRegistration kResidual(proto::Layer::kResidual, BuildResidual);
const LayerRegistration kRepeat(proto::Layer::kRepeat, BuildRepeat);

}  // namespace
}  // namespace halyard
