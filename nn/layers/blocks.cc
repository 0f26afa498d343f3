#include "nn/layer.h"
#include "nn/layers/activation.h"
#include "nn/layers/merging.h"

namespace halyard {
namespace {

absl::StatusOr<Value> BuildResidual(const Block& block, const proto::Layer& layer, const Value& x) {
  const proto::Residual& residual = layer.residual();
  // The shortcut comes first, so that the sum can be fused into the last of the layers.
  ASSIGN_OR_RETURN(const Value shortcut, block.Build(residual.shortcut(), layer.name() + "/", x));
  ASSIGN_OR_RETURN(const Value body, block.Build(residual.layers(), layer.name() + "/", x));
  if (body.shape != shortcut.shape) {
    return BadInput("its layers give shape ", ShapeText(body.shape), " and its shortcut ", ShapeText(shortcut.shape),
                    "; give it a shortcut that makes them equal");
  }
  return Activate(block.builder, residual.activation(), Sum(block.builder, body, shortcut));
}

absl::StatusOr<Value> BuildRepeat(const Block& block, const proto::Layer& layer, const Value& x) {
  Value y = x;
  for (int i = 0; i < layer.repeat().count(); ++i) {
    ASSIGN_OR_RETURN(y, block.Build(layer.repeat().layers(), absl::StrCat(layer.name(), "/", i, "/"), y));
  }
  return y;
}

const LayerRegistration kResidual(proto::Layer::kResidual, BuildResidual);
const LayerRegistration kRepeat(proto::Layer::kRepeat, BuildRepeat);

}  // namespace
}  // namespace halyard
