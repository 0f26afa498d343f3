#include "nn/model.h"

#include "base/text.h"
#include "nn/fuse.h"
#include "nn/layer.h"

namespace halyard {
namespace {

absl::Status CheckSizes(const Graph& graph, size_t from_tensor) {
  for (size_t id = from_tensor; id < graph.tensors.size(); ++id) {
    if (graph.tensors[id].size <= kMaxElements) continue;
    return BadInput(graph.tensors[id].storage == Storage::kVariable ? "its kernel" : "its output for one slot",
                    " has more than ", Grouped(kMaxElements), " values");
  }
  return absl::OkStatus();
}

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
    if (const Window* w = op.As<Window>(); w && !op.Is<op::MaxPool>() && !op.Is<op::MaxPoolGradient>()) {
      flops += 2.0 * graph.rows * w->y.out * w->x.out * w->y.size * w->x.size * w->in_channels * w->out_channels;
    }
  }
  return flops;
}

int64_t Model::ActivationBytes() const {
  int64_t floats = 0;
  for (const Op& op : graph.ops) {
    if (const Tensor& result = graph.tensors[op.out[0]]; result.storage == Storage::kActivation) floats += result.size;
  }
  return floats * sizeof(float);
}

absl::StatusOr<Model> BuildModel(const proto::Model& spec, const Examples& examples, int rows, Pass pass, bool fuse) {
  Builder builder(rows, pass == Pass::kTraining);
  Value x = builder.Emit(op::LoadFeatures{}, {}, examples.feature_shape);
  RETURN_IF_ERROR(In("data", CheckSizes(builder.graph(), 0)));
  for (const proto::Layer& layer : spec.layers()) {
    const std::string where = "model.layers." + layer.name();
    const size_t first_tensor = builder.graph().tensors.size();
    ASSIGN_OR_RETURN(x, In(where, BuildLayer(builder, layer, x)));
    RETURN_IF_ERROR(In(where, CheckSizes(builder.graph(), first_tensor)));
  }
  if (builder.layout().size() == 0) return BadInput("model.layers: no layer has variables to train");

  ASSIGN_OR_RETURN(const LossKind kind, In("model.loss", KindOf(spec.loss(), x, examples.label_width)));
  ASSIGN_OR_RETURN(const TensorId scored, In("model.loss", LossInput(builder.graph(), spec.loss(), x)));
  const int outputs = x.shape[0];
  const Value gradient = builder.Emit(op::Loss{kind, outputs}, {scored}, x.shape);
  if (pass == Pass::kTraining) builder.Backpropagate(scored, gradient.id);

  Model model = {builder.layout(), builder.graph(), outputs};
  DropUnusedOps(model.graph);
  if (fuse) FuseElementwiseOps(model.graph);
  return model;
}

}  // namespace halyard
