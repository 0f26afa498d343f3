#include "nn/layer.h"

#include "base/text.h"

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

absl::Status CheckSizes(const Graph& graph, size_t from_tensor) {
  for (size_t id = from_tensor; id < graph.tensors.size(); ++id) {
    if (graph.tensors[id].size <= kMaxElements) continue;
    return BadInput(graph.tensors[id].storage == Storage::kVariable ? "its kernel" : "its output for one slot",
                    " has more than ", Grouped(kMaxElements), " values");
  }
  return absl::OkStatus();
}

absl::StatusOr<Value> BuildLayers(Builder& builder, const Layers& layers, const std::string& scope, Value x) {
  for (const proto::Layer& layer : layers) {
    const auto found = Registry().find(layer.kind_case());
    if (found == Registry().end()) return Failure(layer.name(), ": this build lacks that kind of layer");
    proto::Layer scoped = layer;
    scoped.set_name(scope + layer.name());
    const size_t first_tensor = builder.graph().tensors.size();
    ASSIGN_OR_RETURN(x, In(layer.name(), found->second(builder, scoped, x)));
    RETURN_IF_ERROR(In(layer.name(), CheckSizes(builder.graph(), first_tensor)));
  }
  return x;
}

}  // namespace halyard
