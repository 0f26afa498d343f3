#include "nn/model.h"

#include "nn/external_model.h"
#include "nn/fuse.h"
#include "nn/layer.h"
#include "nn/objective.h"

namespace halyard {
namespace {

absl::StatusOr<Value> BuildLayers(const proto::Model& spec, const Examples& examples, Builder& builder,
                                  std::vector<LayerSummary>& summaries) {
  Scope data;
  for (const Input& input : examples.inputs) {
    Value x =
        builder.Emit(op::LoadFeatures{{input.offset, input.type}}, {}, input.shape.empty() ? Shape{1} : input.shape);
    x.input = &input;
    RETURN_IF_ERROR(data.Define(input.name, x));
  }
  if (examples.inputs.empty()) return BadInput("data: it has no inputs");
  RETURN_IF_ERROR(In("data", CheckSizes(builder.graph(), 0)));
  ASSIGN_OR_RETURN(Value output, Within("model.layers.", Block{builder, data, summaries}.Build(spec.layers(), "", {})));
  if (const std::vector<std::string> unread = data.Unread(); !unread.empty()) {
    return BadInput("model.layers: no layer reads the data's input \"", unread[0],
                    "\"; name it in a layer's inputs, or remove it from the data");
  }
  return output;
}

absl::Status CheckKeysAreNotLoaded(const Graph& graph, const Examples& examples) {
  for (const Op& op : graph.ops) {
    if (const auto* load = op.As<op::LoadFeatures>(); load != nullptr && load->type == ElementType::kKey) {
      return BadInput("model.layers: the data's input \"",
                      std::ranges::find(examples.inputs, load->offset, &Input::offset)->name,
                      "\" holds ids, which only a sparse embedding can read");
    }
  }
  return absl::OkStatus();
}

}  // namespace

double Model::Flops() const {
  double flops = external ? 1e15 : 0;
  for (const Op& op : graph.ops) {
    if (const Product* p = op.As<Product>()) {
      flops += 2.0 * p->rows * p->in * p->out * (op.Is<op::Products>() ? op.As<op::Products>()->count : 1);
    }
    if (const Recurrence* r = op.As<Recurrence>())
      flops += 2.0 * r->gates * graph.rows * r->steps * r->units * r->units;
    if (const Window* w = op.As<Window>(); op.Convolves()) {
      flops +=
          2.0 * graph.rows * w->y.out * w->x.out * w->y.size * w->x.size * w->in_channels * w->out_channels / w->groups;
    }
  }
  return flops;
}

int64_t Model::FlatFloats() const {
  return lookups.empty() ? layout.size() : lookups.back().offset + lookups.back().RoomFor(graph.rows);
}

int64_t Model::ActivationBytes() const {
  int64_t floats = 0;
  for (const Op& op : graph.ops) {
    for (const TensorId id : op.out) {
      if (id != kNoTensor && graph.tensors[id].storage != Storage::kGradient) floats += graph.tensors[id].size;
    }
  }
  return floats * sizeof(float);
}

absl::StatusOr<Model> BuildModel(const proto::Model& spec, const Examples& examples, int rows, Pass pass, bool fuse) {
  if (spec.has_external()) return Model{.layout = LayoutOf(spec.external()), .external = spec.external()};
  Builder builder(rows, pass, spec.kernel_regularizer());
  Model model;
  ASSIGN_OR_RETURN(const Value output, BuildLayers(spec, examples, builder, model.layers));
  if (!builder.has_variables()) return BadInput("model.layers: no layer has variables to train");
  std::vector<float> class_weights;
  if (pass == Pass::kPrediction) {
    builder.Emit({op::Output{}, {output.id}, {kNoTensor}});
  } else {
    ASSIGN_OR_RETURN(class_weights, AddObjective(builder, spec, output, examples.label_width));
  }
  model.layout = builder.PlaceVariables();
  model.lookups = builder.lookups();
  if (pass == Pass::kTraining && model.layout.trained_size() == 0 &&
      std::ranges::none_of(model.lookups, &TableLookup::trained)) {
    return BadInput("model.layers: no trainable layer has variables, so there is nothing to train");
  }
  model.graph = builder.graph();
  model.graph.class_weights = std::move(class_weights);
  model.outputs = ElementCount(output.shape);
  DropUnusedOps(model.graph);
  RETURN_IF_ERROR(CheckKeysAreNotLoaded(model.graph, examples));
  if (fuse) FuseElementwiseOps(model.graph);
  return model;
}

}  // namespace halyard
