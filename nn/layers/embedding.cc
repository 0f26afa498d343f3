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

absl::StatusOr<Value> BuildSparse(Builder& builder, const proto::Layer& layer, const Value& x) {
  const proto::Embedding& embedding = layer.embedding();
  const bool keyed = x.input->type == ElementType::kKey;
  if (keyed && embedding.has_input_dim()) {
    return BadInput("input_dim: its input \"", x.input->name, "\" may hold any id, so leave it out");
  }
  if (builder.frozen() && (embedding.has_admit_after() || embedding.has_evict_after_steps())) {
    return BadInput("a table that is not trainable takes neither admit_after nor evict_after_steps");
  }
  const int width = embedding.output_dim(), count = ElementCount(x.shape);
  const bool bounded = embedding.has_input_dim() || x.input->id_count > 0;
  ASSIGN_OR_RETURN(const int table_rows, bounded ? TableRows(embedding, *x.input) : kMaxElements);
  proto::Variable how = Initially(embedding.embeddings_initializer(), Fans::Of(bounded ? table_rows : width, width));
  proto::Table& policy = *how.mutable_table();
  policy.set_input(x.input->name);
  if (embedding.has_admit_after()) policy.set_admit_after(embedding.admit_after());
  if (embedding.has_evict_after_steps()) policy.set_evict_after_steps(embedding.evict_after_steps());

  Shape steps = x.shape;
  if (embedding.has_combiner()) steps.pop_back();
  const TableLookup lookup = {.ids = {{0, width}, {x.input->offset, x.input->type}, count, table_rows},
                              .zero_pads = embedding.mask_zero() && !keyed,
                              .pooled = embedding.has_combiner() ? static_cast<int>(x.shape.back()) : 1,
                              .mean = embedding.combiner() == proto::Embedding::mean,
                              .has_mask = embedding.mask_zero() && !steps.empty()};
  const auto [vectors, mask] = builder.AddTable(layer.name() + "/embeddings", std::move(how), lookup);
  Shape shape = steps;
  shape.push_back(width);
  const Lines lines = {builder.rows(), static_cast<int>(std::min(ElementCount(shape), kMaxElements))};
  Value y = builder.Emit(op::LoadVectors{lines}, {vectors}, shape);
  if (lookup.has_mask) y.mask = builder.Emit(op::LoadVectors{{lines.lines, lookup.vectors()}}, {mask}, steps).id;
  builder.Differentiate(x, y, [=, &builder, vectors = vectors](TensorId dy) {
    builder.Emit({op::LoadVectorsGradient{lines}, {dy}, {builder.GradientOf(vectors)}});
    return Value();
  });
  return y;
}

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, const Value& x) {
  if (x.input == nullptr) {
    return BadInput("needs ids straight from one of the data's inputs, but its input is computed by another layer");
  }
  const proto::Embedding& embedding = layer.embedding();
  if (embedding.sparse()) return BuildSparse(builder, layer, x);
  if (x.input->type == ElementType::kKey) {
    return BadInput("its input \"", x.input->name, R"(" may hold any id, which needs "sparse": true)");
  }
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
