#include "nn/layer.h"

#include "absl/strings/str_join.h"
#include "base/text.h"

namespace halyard {
namespace {

using AnyFunction = std::variant<LayerFunction, MergingFunction, BlockFunction>;

std::map<proto::Layer::KindCase, AnyFunction>& Registry() {
  static auto* const registry = new std::map<proto::Layer::KindCase, AnyFunction>;
  return *registry;
}

// `before` is the layer before it in its list, or null.
absl::StatusOr<std::vector<Value>> InputsOf(const proto::Layer& layer, const proto::Layer* before,
                                            const std::optional<Value>& x, Scope& scope) {
  std::vector<std::string> names(layer.inputs().begin(), layer.inputs().end());
  if (names.empty() && before != nullptr) {
    names = {before->name()};
  } else if (names.empty()) {
    if (x) return std::vector{*x};
    names = scope.Names();
    if (names.size() != 1) {
      return BadInput("the data has ", Count(names.size(), "input"), " (", absl::StrJoin(names, ", "),
                      "), so the first layer must name its own, as in \"inputs\": [\"", names[0], "\"]");
    }
  }
  std::vector<Value> inputs;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(inputs.emplace_back(), In("inputs", scope.Read(name)));
  }
  return inputs;
}

absl::StatusOr<Value> Call(const Block& block, const proto::Layer& layer, std::span<const Value> inputs) {
  const auto found = Registry().find(layer.kind_case());
  if (found == Registry().end()) return Failure("this build lacks that kind of layer");
  if (const auto* merging = std::get_if<MergingFunction>(&found->second))
    return (*merging)(block.builder, layer, inputs);
  if (inputs.size() != 1) {
    return BadInput("takes one input, but names ", inputs.size(), "; join them with a concatenate or add layer");
  }
  if (const auto* nested = std::get_if<BlockFunction>(&found->second)) return (*nested)(block, layer, inputs[0]);
  return std::get<LayerFunction>(found->second)(block.builder, layer, inputs[0]);
}

absl::StatusOr<Value> BuildLayer(const Block& block, const proto::Layer& layer, std::span<const Value> inputs) {
  Builder& builder = block.builder;
  proto::Layer scoped = layer;
  scoped.set_name(block.scope.prefix() + layer.name());
  const size_t first_tensor = builder.graph().tensors.size();
  const size_t first_summary = block.summaries.size();
  const int64_t parameters_before = builder.parameter_count();
  const bool frozen_around = builder.frozen();
  if (layer.has_trainable()) builder.set_frozen(!layer.trainable());
  ASSIGN_OR_RETURN(Value y, Call(block, scoped, inputs));
  RETURN_IF_ERROR(CheckSizes(builder.graph(), first_tensor));
  const bool holds_layers = block.summaries.size() > first_summary;
  block.summaries.push_back({scoped.name(), layer.GetDescriptor()->FindFieldByNumber(layer.kind_case())->name(),
                             y.shape, holds_layers ? 0 : builder.parameter_count() - parameters_before,
                             !builder.frozen()});
  builder.set_frozen(frozen_around);
  return y;
}

}  // namespace

LayerRegistration::LayerRegistration(proto::Layer::KindCase kind, AnyFunction function) { Registry()[kind] = function; }

absl::StatusOr<Value> Block::Build(const Layers& layers, const std::string& prefix, std::optional<Value> x) const {
  Scope own(scope, layers, prefix);
  const proto::Layer* before = nullptr;
  for (const proto::Layer& layer : layers) {
    ASSIGN_OR_RETURN(const std::vector<Value> inputs, In(layer.name(), InputsOf(layer, before, x, own)));
    ASSIGN_OR_RETURN(x, In(layer.name(), BuildLayer({builder, own, summaries}, layer, inputs)));
    RETURN_IF_ERROR(In(layer.name(), own.Define(layer.name(), *x)));
    before = &layer;
  }
  // The last layer is always unread.
  if (const std::vector<std::string> unread = own.Unread(); unread.size() > 1) {
    return BadInput(unread[0], ": no layer reads its output; name it in a later layer's inputs, or remove it");
  }
  return *x;
}

absl::Status CheckSizes(const Graph& graph, size_t from_tensor) {
  for (size_t id = from_tensor; id < graph.tensors.size(); ++id) {
    if (graph.tensors[id].size <= kMaxElements) continue;
    return BadInput(graph.tensors[id].storage == Storage::kVariable ? "its kernel" : "its output for one slot",
                    " has more than ", Grouped(kMaxElements), " values");
  }
  return absl::OkStatus();
}

absl::Status CheckSequence(const Value& x) {
  if (x.shape.size() == 2) return absl::OkStatus();
  return BadInput("needs sequences of shape (steps, features), but its input has shape ", ShapeText(x.shape));
}

}  // namespace halyard
