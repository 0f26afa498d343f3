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
  Score score(3);
  score.examples() = 1;
  score.sums[2] = x.size() == 1 ? (x[0] > 0.5) == target[0] : top(x) == top(target);
  if (kind != LossKind::kSquaredError) Softmax(x);
  for (size_t i = 0; i < x.size(); ++i) {
    score.loss() +=
        kind == LossKind::kSquaredError ? std::pow(x[i] - target[i], 2) / x.size() : -target[i] * std::log(x[i]);
  }
  return score;
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, const Examples& examples, const Batch& batch, const double* variables)
      : graph_(graph),
        examples_(examples),
        batch_(batch),
        variables_(variables),
        rows_(batch.examples.size(), Tensors(graph.tensors.size())) {}

  Score Run(std::map<int64_t, double>* statistic_deltas) {
    Score total;
    for (const Op& op : graph_.ops) {
      if (const auto* norm = std::get_if<op::BatchNorm>(&op.kind)) FindMoments(*norm, op, statistic_deltas);
      for (size_t row = 0; row < rows_.size(); ++row) {
        Tensors& tensors = rows_[row];
        Values& y = tensors[op.out[0]] = Values(graph_.tensors[op.out[0]].size / graph_.rows);
        const Values& x = op.in.empty() ? y : tensors[op.in[0]];
        example_ = batch_.examples[row];
        if (const auto* loss = std::get_if<op::Loss>(&op.kind)) {
          total.Add(ScoreOf(loss->kind, x, examples_.labels + example_ * examples_.label_width).sums);
        }
        std::visit([&](const auto& kind) { Apply(kind, op, x, y); }, op.kind);
        const Finish& finish = op.finish;
        const uint64_t mask_key = finish.MaskKey(batch_.epoch_key, batch_.first_position + row);
        for (size_t i = 0; i < y.size(); ++i) {
          y[i] = (y[i] + (finish.Adds() ? tensors[finish.addend][i] : 0)) * finish.scale + finish.offset;
          if ((finish.relu && y[i] < 0) || RandomBits32(mask_key, i) < finish.drop_threshold) y[i] = 0;
        }
      }
      if (op.Is<op::Loss>()) break;
    }
    return total;
  }

 private:
  using Tensors = std::vector<Values>;

  const double* Variable(TensorId id) const { return variables_ + graph_.tensors[id].offset; }

  void StartFromBias(TensorId bias, Values& y) const {
    for (size_t i = 0; bias != kNoTensor && i < y.size(); ++i) y[i] = Variable(bias)[i % graph_.tensors[bias].size];
  }

  void Apply(const auto&, const Op&, const Values& x, Values& y) const { y = x; }

  void Apply(const op::LoadFeatures&, const Op&, const Values&, Values& y) const {
    if (examples_.inputs[0].type == ElementType::kUint8) {
      std::copy_n(static_cast<const uint8_t*>(examples_.features) + example_ * y.size(), y.size(), y.begin());
    } else {
      std::copy_n(static_cast<const float*>(examples_.features) + example_ * y.size(), y.size(), y.begin());
    }
  }

  void Apply(const op::Dense& dense, const Op& op, const Values& x, Values& y) const {
    StartFromBias(op.in[2], y);
    for (size_t i = 0; i < x.size() / dense.in; ++i) {
      AddProduct(&x[i * dense.in], Variable(op.in[1]), dense.in, dense.out, &y[i * dense.out]);
    }
  }

  void Apply(const op::Conv& conv, const Op& op, const Values& x, Values& y) const {
    const int in = conv.in_channels;
    const int out = conv.out_channels;
    StartFromBias(op.in[2], y);
    ForEachTap(conv, [&](int from, int to, int tap) {
      AddProduct(&x[from * in], Variable(op.in[1]) + tap * in * out, in, out, &y[to * out]);
    });
  }

  void Apply(const op::MaxPool& pool, const Op&, const Values& x, Values& y) const {
    const int channels = pool.in_channels;
    std::ranges::fill(y, -INFINITY);
    ForEachTap(pool, [&](int from, int to, int) {
      for (int c = 0; c < channels; ++c) y[to * channels + c] = std::max(y[to * channels + c], x[from * channels + c]);
    });
  }

  void Apply(const op::AveragePool& pool, const Op&, const Values& x, Values& y) const {
    const int channels = pool.in_channels;
    std::vector<int> counts(y.size() / channels);
    ForEachTap(pool, [&](int, int to, int) { ++counts[to]; });
    ForEachTap(pool, [&](int from, int to, int) {
      for (int c = 0; c < channels; ++c) y[to * channels + c] += x[from * channels + c] / counts[to];
    });
  }

  void Apply(const op::ShiftChannels& pad, const Op&, const Values& x, Values& y) const {
    for (size_t i = 0; i < x.size(); ++i) {
      y[i / pad.in_channels * pad.out_channels + i % pad.in_channels + pad.shift] = x[i];
    }
  }

  void Apply(const op::Softmax& softmax, const Op&, const Values& x, Values& y) const {
    y = x;
    for (size_t i = 0; i < y.size(); i += softmax.width) Softmax(std::span(y).subspan(i, softmax.width));
  }

  void FindMoments(const op::BatchNorm& norm, const Op& op, std::map<int64_t, double>* deltas) {
    const bool training = op.out[2] != kNoTensor;
    for (const int power : {1, 2}) {
      const double* moving = Variable(op.in[2 + power]);
      Values& moment = power == 1 ? mean_ : variance_;
      moment.assign(moving, moving + norm.channels);
      if (!training) continue;
      std::ranges::fill(moment, 0);
      for (const Tensors& tensors : rows_) {
        const Values& x = tensors[op.in[0]];
        for (size_t i = 0; i < x.size(); ++i) {
          const size_t c = i % norm.channels;
          moment[c] += (power == 1 ? x[i] : (x[i] - mean_[c]) * (x[i] - mean_[c])) / (rows_.size() * norm.pixels);
        }
      }
      for (int c = 0; deltas != nullptr && c < norm.channels; ++c) {
        const double updated = norm.momentum * moving[c] + (1 - norm.momentum) * moment[c];
        (*deltas)[moving + c - variables_] = (moving[c] - updated) * rows_.size() * batch_.gradient_scale;
      }
    }
  }

  void Apply(const op::BatchNorm& norm, const Op& op, const Values& x, Values& y) const {
    StartFromBias(op.in[2], y);
    for (size_t i = 0; i < x.size(); ++i) {
      const size_t c = i % norm.channels;
      y[i] += (x[i] - mean_[c]) / std::sqrt(variance_[c] + norm.epsilon) *
              (op.in[1] == kNoTensor ? 1 : Variable(op.in[1])[c]);
    }
  }

  void Apply(const op::Lstm& lstm, const Op& op, const Values& x, Values& y) const {
    const int n = lstm.units;
    const auto sigmoid = [](double z) { return 1 / (1 + std::exp(-z)); };
    Values state(n), cell(n);
    for (int step = 0; step < lstm.steps; ++step) {
      Values z(x.begin() + step * 4 * n, x.begin() + (step + 1) * 4 * n);
      AddProduct(state.data(), Variable(op.in[1]), n, 4 * n, z.data());
      for (int i = 0; i < n; ++i) {
        cell[i] = sigmoid(z[n + i]) * cell[i] + sigmoid(z[i]) * std::tanh(z[2 * n + i]);
        y[lstm.sequences * step * n + i] = state[i] = sigmoid(z[3 * n + i]) * std::tanh(cell[i]);
      }
    }
  }

  const Graph& graph_;
  const Examples& examples_;
  const Batch& batch_;
  const double* variables_;
  std::vector<Tensors> rows_;
  // Of the current op.
  size_t example_ = 0;
  Values mean_, variance_;
};

}  // namespace

Score ReferenceScore(const Graph& graph, const Examples& examples, const Batch& batch,
                     std::span<const double> variables, std::map<int64_t, double>* statistic_deltas) {
  return Interpreter(graph, examples, batch, variables.data()).Run(statistic_deltas);
}

}  // namespace halyard
