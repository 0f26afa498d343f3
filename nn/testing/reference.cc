#include "nn/testing/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace halyard {
namespace {

using Values = std::vector<double>;

// Calls visit(pixel in, pixel out, place in the window) for every pair that lies inside the image.
template <typename Visit>
void ForEachTap(const Window& w, const Visit& visit) {
  for (int out = 0; out < w.y.out * w.x.out; ++out) {
    for (int tap = 0; tap < w.y.size * w.x.size; ++tap) {
      const int y = out / w.x.out * w.y.stride - w.y.pad_before + tap / w.x.size;
      const int x = out % w.x.out * w.x.stride - w.x.pad_before + tap % w.x.size;
      if (y >= 0 && y < w.y.in && x >= 0 && x < w.x.in) visit(y * w.x.in + x, out, tap);
    }
  }
}

void AddProduct(const double* x, const double* kernel, int in, int out, double* y) {
  for (int i = 0; i < in; ++i) {
    for (int j = 0; j < out; ++j) y[j] += x[i] * kernel[i * out + j];
  }
}

void Softmax(std::span<double> row) {
  const double max = std::ranges::max(row);
  double sum = 0;
  for (double& value : row) sum += value = std::exp(value - max);
  for (double& value : row) value /= sum;
}

Score ScoreOf(LossKind kind, Values x, const float* label) {
  Values target(x.size());
  if (kind == LossKind::kSparseCrossEntropy) {
    target[label[0]] = 1;
  } else {
    target.assign(label, label + x.size());
  }
  const auto top = [](const Values& row) { return std::ranges::max_element(row) - row.begin(); };
  Score score = {.examples = 1, .correct = x.size() == 1 ? (x[0] > 0.5) == target[0] : top(x) == top(target)};
  if (kind != LossKind::kSquaredError) Softmax(x);
  for (size_t i = 0; i < x.size(); ++i) {
    score.loss +=
        kind == LossKind::kSquaredError ? std::pow(x[i] - target[i], 2) / x.size() : -target[i] * std::log(x[i]);
  }
  return score;
}

Score ScoreExample(const Graph& graph, const Examples& examples, const Batch& batch, int row, const double* variables) {
  std::vector<Values> tensors(graph.tensors.size());
  const auto variable = [&](TensorId id) { return variables + graph.tensors[id].offset; };
  for (const Op& op : graph.ops) {
    Values& y = tensors[op.out[0]] = Values(graph.tensors[op.out[0]].size / graph.rows);
    const Values& x = op.in.empty() ? y : tensors[op.in[0]];
    if (const auto* loss = std::get_if<op::Loss>(&op.kind)) {
      return ScoreOf(loss->kind, x, examples.labels + batch.examples[row] * examples.label_width);
    }
    if (op.Is<op::LoadFeatures>() && examples.feature_type == ElementType::kUint8) {
      std::copy_n(static_cast<const uint8_t*>(examples.features) + batch.examples[row] * y.size(), y.size(), y.begin());
    } else if (op.Is<op::LoadFeatures>()) {
      std::copy_n(static_cast<const float*>(examples.features) + batch.examples[row] * y.size(), y.size(), y.begin());
    } else if (const auto* dense = std::get_if<op::Dense>(&op.kind)) {
      for (size_t i = 0; i < x.size() / dense->in; ++i) {
        AddProduct(&x[i * dense->in], variable(op.in[1]), dense->in, dense->out, &y[i * dense->out]);
      }
    } else if (const auto* conv = std::get_if<op::Conv>(&op.kind)) {
      const int in = conv->in_channels;
      const int out = conv->out_channels;
      ForEachTap(*conv, [&](int from, int to, int tap) {
        AddProduct(&x[from * in], variable(op.in[1]) + tap * in * out, in, out, &y[to * out]);
      });
    } else if (const auto* pool = std::get_if<op::MaxPool>(&op.kind)) {
      const int channels = pool->in_channels;
      std::ranges::fill(y, -INFINITY);
      ForEachTap(*pool, [&](int from, int to, int) {
        for (int c = 0; c < channels; ++c)
          y[to * channels + c] = std::max(y[to * channels + c], x[from * channels + c]);
      });
    } else {
      y = x;
    }
    if (const auto* softmax = std::get_if<op::Softmax>(&op.kind)) {
      for (size_t i = 0; i < y.size(); i += softmax->width) Softmax(std::span(y).subspan(i, softmax->width));
    }
    const TensorId bias = op.in.size() == 3 ? op.in[2] : kNoTensor;
    const Finish& finish = op.finish;
    const uint64_t mask_key = finish.MaskKey(batch.epoch_key, batch.first_position + row);
    for (size_t i = 0; i < y.size(); ++i) {
      if (bias != kNoTensor) y[i] += variable(bias)[i % graph.tensors[bias].size];
      y[i] = y[i] * finish.scale + finish.offset;
      if ((finish.relu && y[i] < 0) || RandomBits32(mask_key, i) < finish.drop_threshold) y[i] = 0;
    }
  }
  return {};
}

}  // namespace

Score ReferenceScore(const Graph& graph, const Examples& examples, const Batch& batch,
                     std::span<const double> variables) {
  Score total;
  for (size_t row = 0; row < batch.examples.size(); ++row)
    total += ScoreExample(graph, examples, batch, row, variables.data());
  return total;
}

}  // namespace halyard
