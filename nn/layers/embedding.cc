#include "nn/initializers.h"
#include "nn/layer.h"

namespace halyard {
namespace {

// Parts of the table that a device may work on side by side.
constexpr int kMostGradientParts = 1024;

absl::StatusOr<int> TableRows(const proto::Embedding& embedding, const Input& ids) {
  if (!embedding.has_input_dim() && ids.id_count == 0) {
    return BadInput("needs input_dim, since the data does not say how many ids its input \"", ids.name, "\" has");
  }
  if (ids.id_count > kMaxElements) return BadInput("its input \"", ids.name, "\" has more than ", kMaxElements, " ids");
  if (!embedding.has_input_dim()) return ids.id_count;
  if (embedding.input_dim() >= ids.id_count) return embedding.input_dim();
  return BadInput("input_dim is ", embedding.input_dim(), ", but its input \"", ids.name, "\" has ", ids.id_count,
                  " ids; leave input_dim out to use that number");
}

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  if (x.input == nullptr) {
    return BadInput("needs ids straight from one of the data's inputs, but its input is computed by another layer");
  }
  const proto::Embedding& embedding = layer.embedding();
  ASSIGN_OR_RETURN(const int table_rows, TableRows(embedding, *x.input));
  const int width = embedding.output_dim();
  const TensorId table = builder.AddVariable(layer.name() + "/embeddings", {table_rows, width},
                                             Initially(embedding.embeddings_initializer(), Fans::Of(table_rows, width)),
                                             embedding.embeddings_regularizer());
  const int count = ElementCount(x.shape);
  const op::Lookup lookup = {
      {int64_t{builder.rows()} * count, width}, {x.input->offset, x.input->type}, count, table_rows};
  Value y = {.shape = x.shape};
  y.shape.push_back(width);
  y.id = builder.AddActivation(y.shape);
  if (embedding.mask_zero()) y.mask = builder.AddActivation(x.shape);
  builder.Emit({op::Embed{lookup}, {table}, {y.id, y.mask}});
  builder.Differentiate(x, y, [=, &builder](TensorId dy) {
    op::EmbedGradient gradient = {lookup};
    gradient.lines = std::min(table_rows, kMostGradientParts);
    builder.Emit({gradient, {dy}, {builder.GradientOf(table)}});
    return Value();
  });
  return y;
}

const LayerRegistration kEmbedding(proto::Layer::kEmbedding, Build);

}  // namespace
}  // namespace halyard
