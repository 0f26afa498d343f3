#include "nn/model.h"

#include "base/text.h"
#include "nn/fuse.h"
#include "nn/layer.h"

namespace halyard {
namespace {

// Cross-entropy is computed from logits, so a final softmax is looked through.
absl::StatusOr<TensorId> LossInput(const Graph& graph, const proto::Loss& loss, const Value& output) {
  if (loss.type() == proto::Loss::mse) return output.id;
  const Op& last = graph.ops.back();
  const bool softmax = last.Is<op::Softmax>() && std::get<op::Softmax>(last.kind).width == output.shape[0];
  if (softmax && loss.from_logits()) {
    return BadInput("from_logits is set, but the model ends in a softmax; remove one of them");
  }
  if (!softmax && !loss.from_logits()) {
    return BadInput(
        "cross-entropy needs probabilities; end the model with a softmax, or set model.loss.from_logits=true");
  }
  return softmax ? last.in[0] : output.id;
}

absl::StatusOr<LossKind> KindOf(const proto::Loss& loss, const Value& output, int64_t label_width) {
  if (output.shape.size() != 1) {
    return BadInput("the model's output has shape ", ShapeText(output.shape),
                    ", but the loss needs one row for each example; add a flatten layer before the last dense one");
  }
  if (loss.type() == proto::Loss::sparse_categorical_crossentropy) {
    if (label_width == 1) return LossKind::kSparseCrossEntropy;
    return BadInput("it needs one class number for each example, but the labels have ", label_width,
                    " values each; use categorical_crossentropy");
  }
  if (label_width != output.shape[0]) {
    return BadInput("the model has ", Count(output.shape[0], "output"), ", but the labels have ",
                    Count(label_width, "value"), " each",
                    label_width == 1 ? "; for class numbers use sparse_categorical_crossentropy" : "");
  }
  return loss.type() == proto::Loss::mse ? LossKind::kSquaredError : LossKind::kCrossEntropy;
}

}  // namespace

double Model::Flops() const {
  double flops = 0;
  for (const Op& op : graph.ops) {
    if (const Product* p = op.As<Product>()) flops += 2.0 * p->rows * p->in * p->out;
    if (const Recurrence* r = op.As<Recurrence>()) flops += 8.0 * graph.rows * r->steps * r->units * r->units;
    if (const Window* w = op.As<Window>(); op.Convolves()) {
      flops += 2.0 * graph.rows * w->y.out * w->x.out * w->y.size * w->x.size * w->in_channels * w->out_channels;
    }
  }
  return flops;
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
  Builder builder(rows, pass == Pass::kTraining);
  Value x = builder.Emit(op::LoadFeatures{}, {}, examples.inputs[0].shape);
  RETURN_IF_ERROR(In("data", CheckSizes(builder.graph(), 0)));
  ASSIGN_OR_RETURN(x, Within("model.layers.", BuildLayers(builder, spec.layers(), "", x)));
  if (std::ranges::count(builder.graph().tensors, Storage::kVariable, &Tensor::storage) == 0) {
    return BadInput("model.layers: no layer has variables to train");
  }

  ASSIGN_OR_RETURN(const LossKind kind, In("model.loss", KindOf(spec.loss(), x, examples.label_width)));
  ASSIGN_OR_RETURN(const TensorId scored, In("model.loss", LossInput(builder.graph(), spec.loss(), x)));
  const int outputs = x.shape[0];
  const Value gradient = builder.Emit(op::Loss{kind, outputs}, {scored}, x.shape);
  if (pass == Pass::kTraining) builder.Backpropagate(scored, gradient.id);

  Model model = {builder.PlaceVariables(), builder.graph(), outputs};
  DropUnusedOps(model.graph);
  if (fuse) FuseElementwiseOps(model.graph);
  return model;
}

}  // namespace halyard
