#include <cmath>

#include "nn/layer.h"
#include "nn/layers/activation.h"
#include "nn/layers/dropout.h"
#include "nn/layers/linear.h"

namespace halyard {
namespace {

// From (a, b, c) to (b, a, c).
Value SwapAxes(Builder& builder, const Value& x) {
  const int a = x.shape[0], b = x.shape[1];
  const Lines lines = builder.LinesOf(x);
  Value y = builder.Emit(op::SwapAxes{lines, a, b}, {x.id}, {b, a, x.shape[2]});
  builder.Differentiate(x, y,
                        [=, &builder](TensorId dy) { return builder.Emit(op::SwapAxes{lines, b, a}, {dy}, x.shape); });
  return y;
}

// A product for each head. All values are (heads, rows, columns).
Value Multiply(Builder& builder, const Value& a, const Value& b, bool transpose_b) {
  const int64_t count = builder.rows() * a.shape[0], m = a.shape[1], k = a.shape[2], n = b.shape[transpose_b ? 1 : 2];
  Value c = builder.Emit(op::Products{{m, k, n}, count, false, transpose_b}, {a.id, b.id}, {a.shape[0], m, n});
  builder.Differentiate(a, c, [=, &builder](TensorId dc) {
    return builder.Emit(op::Products{{m, n, k}, count, false, !transpose_b}, {dc, b.id}, a.shape);
  });
  builder.Differentiate(b, c, [=, &builder](TensorId dc) {
    return transpose_b ? builder.Emit(op::Products{{n, m, k}, count, true}, {dc, a.id}, b.shape)
                       : builder.Emit(op::Products{{k, m, n}, count, true}, {a.id, dc}, b.shape);
  });
  return c;
}

struct Masks {
  TensorId queries;
  TensorId keys;
  bool causal;
};

Value MaskScores(Builder& builder, const Value& x, Masks masks, float scale, float fill) {
  op::MaskScores kind = {
      builder.LinesOf(x), static_cast<int>(x.shape[0]), static_cast<int>(x.shape[1]), masks.causal, scale, fill};
  Value y = builder.Emit(kind, {x.id, masks.queries, masks.keys}, x.shape);
  kind.fill = 0;
  builder.Differentiate(
      x, y, [=, &builder](TensorId dy) { return builder.Emit(kind, {dy, masks.queries, masks.keys}, x.shape); });
  return y;
}

// The steps that both keep.
TensorId BothMasks(Builder& builder, const Value& a, const Value& b) {
  if (a.mask == kNoTensor || b.mask == kNoTensor || a.mask == b.mask) return std::max(a.mask, b.mask);
  return builder.Emit(op::KeepSteps{builder.LinesOf({a.mask}, 1)}, {a.mask, b.mask}, {a.shape[0]}).id;
}

absl::StatusOr<Value> Build(Builder& builder, const proto::Layer& layer, std::span<const Value> inputs) {
  if (inputs.size() > 3) return BadInput("takes a query, a value and a key, but names ", inputs.size(), " inputs");
  for (const Value& input : inputs) RETURN_IF_ERROR(CheckSequence(input));
  const Value &query = inputs[0], &value = inputs[inputs.size() > 1], &key = inputs.back();
  if (key.shape[0] != value.shape[0]) {
    return BadInput("its value has ", value.shape[0], " steps and its key ", key.shape[0],
                    ", but they must be equal; the order of its inputs is query, value, key");
  }
  const proto::MultiHeadAttention& attention = layer.multi_head_attention();
  const int64_t heads = attention.num_heads(), key_dim = attention.key_dim();
  const int64_t value_dim = attention.has_value_dim() ? attention.value_dim() : key_dim;
  const auto into_heads = [&](const char* name, const Value& x, int64_t dim) {
    const KernelAndBias weights = AddWeights(builder, layer.name() + name, attention, {x.shape[1], heads, dim},
                                             Fans::Of(x.shape[1], heads * dim), {heads, dim});
    return SwapAxes(builder, {Project(builder, weights, x, heads * dim).id, {x.shape[0], heads, dim}});
  };
  const Value queries = into_heads("/query", query, key_dim);
  const Value keys = into_heads("/key", key, key_dim);
  const Value values = into_heads("/value", value, value_dim);

  const Masks masks = {query.mask, BothMasks(builder, value, key), attention.use_causal_mask()};
  constexpr float kHidden = -1e9F;
  const Value scores =
      MaskScores(builder, Multiply(builder, queries, keys, true), masks, 1 / std::sqrt(key_dim), kHidden);
  Value shares = Activate(builder, proto::Activation::softmax, scores);
  // In Keras, a query that sees no key attends to all evenly, or with dropout to none.
  if (attention.dropout() > 0 && (masks.queries != kNoTensor || masks.keys != kNoTensor)) {
    shares = MaskScores(builder, shares, masks, 1, 0);
  }
  shares = Dropout(builder, layer.name(), attention.dropout(), shares);
  const Value mixed = SwapAxes(builder, Multiply(builder, shares, values, false));

  const int64_t features = attention.has_output_shape() ? attention.output_shape() : query.shape[1];
  const KernelAndBias weights =
      AddWeights(builder, layer.name() + "/attention_output", attention, {heads, value_dim, features},
                 Fans::Of(heads * value_dim, features), {features});
  return Project(builder, weights, {mixed.id, {query.shape[0], heads * value_dim}, query.mask}, features);
}

const LayerRegistration kMultiHeadAttention(proto::Layer::kMultiHeadAttention, Build);

}  // namespace
}  // namespace halyard
