#include "nn/layer.h"

namespace halyard {
namespace {

std::map<proto::Layer::KindCase, LayerFunction>& Registry() {
  static auto* const registry = new std::map<proto::Layer::KindCase, LayerFunction>;
  return *registry;
}

}  // namespace

LayerRegistration::LayerRegistration(proto::Layer::KindCase kind, LayerFunction function) {
  Registry()[kind] = function;
}

absl::StatusOr<Value> BuildLayer(Builder& builder, const proto::Layer& layer, const Value& x) {
  const auto found = Registry().find(layer.kind_case());
  if (found == Registry().end()) return Failure("this build lacks that kind of layer");
  return found->second(builder, layer, x);
}

}  // namespace halyard
