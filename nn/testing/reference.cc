#include "nn/testing/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>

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

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }

double FunctionOf(const op::Activate& kind, double x) {
  const double softplus = std::log1p(std::exp(x)), hard_sigmoid = std::clamp(x / 6 + 0.5, 0.0, 1.0);
  switch (kind.function) {
    case Function::kSigmoid:
      return Logistic(x);
    case Function::kTanh:
      return std::tanh(x);
    case Function::kGelu:
      return x * std::erfc(-x / std::sqrt(2)) / 2;
    case Function::kSilu:
      return x * Logistic(x);
    case Function::kMish:
      return x * std::tanh(softplus);
    case Function::kElu:
      return x > 0 ? x : std::expm1(x);
    case Function::kSelu:
      return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * std::expm1(x));
    case Function::kLeakyRelu:
      return x > 0 ? x : kind.negative_slope * x;
    case Function::kRelu6:
      return std::clamp(x, 0.0, 6.0);
    case Function::kSoftplus:
      return softplus;
    case Function::kSoftsign:
      return x / (1 + std::abs(x));
    case Function::kHardSigmoid:
      return hard_sigmoid;
    case Function::kHardSilu:
      break;
  }
  return x * hard_sigmoid;
}

double LossOf(const Objective& loss, double prediction, double target) {
  const double error = std::abs(prediction - target);
  const double smoothed = target * (1.0 - loss.smoothing) + loss.smoothing / (loss.IsCategorical() ? loss.width : 2.0);
  if (loss.IsCategorical()) return -smoothed * std::log(prediction);
  if (loss.kind == LossKind::kBinaryCrossEntropy) {
    return -(smoothed * std::log(prediction) + (1 - smoothed) * std::log1p(-prediction)) / loss.width;
  }
  if (loss.kind == LossKind::kSquaredError) return error * error / loss.width;
  if (loss.kind == LossKind::kAbsoluteError) return error / loss.width;
  return (error <= loss.delta ? error * error / 2 : loss.delta * (error - loss.delta / 2.0)) / loss.width;
}

Score ScoreOf(const Objective& loss, const std::vector<float>& class_weights, Values p, const float* label) {
  Values target(p.size());
  if (loss.IsSparse()) {
    target[label[0]] = 1;
  } else {
    target.assign(label, label + p.size());
  }
  if (loss.IsCategorical()) Softmax(p);
  if (loss.kind == LossKind::kBinaryCrossEntropy) std::ranges::transform(p, p.begin(), Logistic);
  const auto top = [](const Values& row) -> size_t { return std::ranges::max_element(row) - row.begin(); };
  const double weight = class_weights.empty() ? 1 : class_weights[p.size() == 1 ? std::lround(label[0]) : top(target)];
  Score score(loss.score_size);
  score.examples() = 1;
  for (size_t i = 0; i < p.size(); ++i) score.loss() += weight * LossOf(loss, p[i], target[i]);
  for (const Metric& metric : std::span(loss.metrics, loss.metric_count)) {
    double* sum = &score.sums[metric.first_sum];
    if (metric.kind == MetricKind::kTopClass) *sum = top(p) == top(target);
    if (metric.kind == MetricKind::kTopK) {
      *sum = std::ranges::count_if(p, [&](double other) { return other > p[top(target)]; }) < metric.count;
    }
    for (size_t i = 0; i < p.size(); ++i) {
      if (metric.kind == MetricKind::kThreshold)
        *sum += ((p[i] > metric.threshold) == target[i] ? 1.0 : 0.0) / p.size();
      if (metric.kind == MetricKind::kAbsoluteError) *sum += std::abs(p[i] - target[i]) / p.size();
      if (metric.kind == MetricKind::kSquaredError) *sum += std::pow(p[i] - target[i], 2) / p.size();
      if (metric.kind == MetricKind::kAuc) {
        ++sum[2 * std::clamp<int>(std::ceil(p[i] * metric.count) - 1, 0, metric.count - 1) + (target[i] != 0)];
      }
    }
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
      if (const auto* penalty = op.AsPortable<op::Penalty>()) {
        for (const double w : std::span(Variable(op.in[0]), penalty->size)) {
          penalty_ += penalty->regularizer.l1 * std::abs(w) + penalty->regularizer.l2 * w * w;
        }
        continue;
      }
      for (size_t row = 0; row < rows_.size(); ++row) {
        Tensors& tensors = rows_[row];
        example_ = batch_.examples[row];
        tensors_ = &tensors;
        if (op.Is<op::Output>()) {
          std::ranges::copy(tensors[op.in[0]], batch_.outputs + row * tensors[op.in[0]].size());
          continue;
        }
        Values& y = tensors[op.out[0]] = Values(graph_.tensors[op.out[0]].size / graph_.rows);
        const Values& x = op.in.empty() ? y : tensors[op.in[0]];
        if (const auto* loss = std::get_if<op::Loss>(&op.kind)) {
          total.Add(ScoreOf(*loss, graph_.class_weights, x, examples_.labels + example_ * examples_.label_width).sums);
          total.loss() += penalty_;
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

  void Apply(const PortableOp& portable, const Op& op, const Values& x, Values& y) const {
    std::visit([&](const auto& kind) { Apply(kind, op, x, y); }, portable);
  }

  bool Keeps(TensorId mask, size_t step) const { return mask == kNoTensor || (*tensors_)[mask][step] > 0; }

  double Feature(const InputPlace& input, size_t index) const {
    const uint8_t* start =
        static_cast<const uint8_t*>(examples_.features) + example_ * examples_.row_bytes + input.offset;
    if (input.type == ElementType::kUint8) return start[index];
    if (input.type == ElementType::kInt32) return reinterpret_cast<const int32_t*>(start)[index];
    return reinterpret_cast<const float*>(start)[index];
  }

  void Apply(const op::LoadFeatures& input, const Op&, const Values&, Values& y) const {
    for (size_t i = 0; i < y.size(); ++i) y[i] = Feature(input, i);
  }

  void Apply(const op::Embed& embed, const Op& op, const Values&, Values& y) const {
    for (int i = 0; i < embed.count; ++i) {
      const int64_t id = Feature(embed.input, i);
      std::copy_n(Variable(op.in[0]) + id * embed.width, embed.width, &y[i * embed.width]);
      if (op.out[1] != kNoTensor) (*tensors_)[op.out[1]].push_back(id != 0);
    }
  }

  void Apply(const op::Activate& activate, const Op&, const Values& x, Values& y) const {
    for (size_t i = 0; i < y.size(); ++i) y[i] = FunctionOf(activate, x[i]);
  }

  void Apply(const op::Join& join, const Op& op, const Values& x, Values& y) const {
    auto left = x.cbegin(), right = (*tensors_)[op.in[1]].cbegin();
    for (size_t i = 0; i < y.size(); ++i) y[i] = i % join.width < join.left_width ? *left++ : *right++;
  }

  void Apply(const op::SwapAxes& swap, const Op&, const Values& x, Values& y) const {
    for (int a = 0; a < swap.first; ++a) {
      for (int b = 0; b < swap.second; ++b) {
        std::copy_n(&x[(a * swap.second + b) * swap.width], swap.width, &y[(b * swap.first + a) * swap.width]);
      }
    }
  }

  void Apply(const op::FindSteps& find, const Op&, const Values& x, Values& y) const {
    for (size_t i = 0; i < x.size(); ++i) y[i / find.width] += x[i] != find.padding;
  }

  void Apply(const op::KeepSteps& keep, const Op& op, const Values& x, Values& y) const {
    for (size_t i = 0; i < x.size(); ++i) y[i] = Keeps(op.in[1], i / keep.width) ? x[i] : 0;
  }

  void Apply(const op::MaskScores& mask, const Op& op, const Values& x, Values& y) const {
    for (size_t i = 0; i < x.size(); ++i) {
      const size_t query = i / mask.width % mask.queries, key = i % mask.width;
      const bool seen = Keeps(op.in[1], query) && Keeps(op.in[2], key) && !(mask.causal && key > query);
      y[i] = seen ? x[i] * mask.scale : mask.fill;
    }
  }

  void Apply(const op::AverageSteps& pool, const Op& op, const Values& x, Values& y) const {
    int kept = 0;
    for (int step = 0; step < pool.steps; ++step) kept += Keeps(op.in[1], step);
    for (size_t i = 0; i < x.size(); ++i) y[i % pool.width] += Keeps(op.in[1], i / pool.width) ? x[i] / kept : 0;
  }

  void Apply(const op::MaxOfSteps& pool, const Op&, const Values& x, Values& y) const {
    std::ranges::fill(y, -INFINITY);
    for (size_t i = 0; i < x.size(); ++i) y[i % pool.width] = std::max(y[i % pool.width], x[i]);
  }

  void Apply(const op::LayerNorm& norm, const Op& op, const Values& x, Values& y) const {
    StartFromBias(op.in[2], y);
    for (size_t first = 0; first < x.size(); first += norm.width) {
      const std::span line = std::span(x).subspan(first, norm.width);
      const double mean = std::ranges::fold_left(line, 0.0, std::plus()) / norm.width;
      double variance = 0;
      for (const double value : line) variance += (value - mean) * (value - mean) / norm.width;
      for (int i = 0; i < norm.width; ++i) {
        y[first + i] +=
            (line[i] - mean) / std::sqrt(variance + norm.epsilon) * (op.in[1] == kNoTensor ? 1 : Variable(op.in[1])[i]);
      }
    }
  }

  void Apply(const op::SumOfPairs& pairs, const Op&, const Values& x, Values& y) const {
    for (size_t i = 0; i < x.size(); ++i) {
      for (size_t other = i % pairs.width; other < i; other += pairs.width) y[0] += x[i] * x[other];
    }
  }

  void Apply(const op::LowerTriangle& triangle, const Op&, const Values& x, Values& y) const {
    auto next = y.begin();
    for (size_t i = 0; i < x.size(); ++i) {
      if (i % triangle.vectors < i / triangle.vectors) *next++ = x[i];
    }
  }

  // Forward passes never transpose the first operand.
  void Apply(const op::Products& p, const Op& op, const Values& a, Values& c) const {
    const Values& b = (*tensors_)[op.in[1]];
    for (size_t i = 0; i < c.size(); ++i) {
      const int64_t row = i / p.out, column = i % p.out, matrix = row / p.rows * p.in * p.out;
      for (int64_t k = 0; k < p.in; ++k) {
        c[i] += a[row * p.in + k] * b[matrix + (p.transpose_b ? column * p.in + k : k * p.out + column)];
      }
    }
  }

  void Apply(const op::Gru& gru, const Op& op, const Values& x, Values& y) const {
    const int n = gru.units;
    Values state(n);
    for (int step = 0; step < gru.steps; ++step) {
      const double* input = &x[step * 3 * n];
      Values recalled(3 * n);
      StartFromBias(op.in[3], recalled);
      AddProduct(state.data(), Variable(op.in[1]), n, 3 * n, recalled.data());
      for (int i = 0; i < n && Keeps(op.in[2], step); ++i) {
        const double candidate =
            std::tanh(input[2 * n + i] + Logistic(input[n + i] + recalled[n + i]) * recalled[2 * n + i]);
        state[i] = std::lerp(candidate, state[i], Logistic(input[i] + recalled[i]));
      }
      std::ranges::copy(state, &y[gru.sequences * step * n]);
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
      const int reads = in / conv.groups, writes = out / conv.groups;
      for (int i = 0; i < in; ++i) {
        const double* kernel = Variable(op.in[1]) + (tap * reads + i % reads) * out;
        const int first = i / reads * writes;
        AddProduct(&x[from * in + i], kernel + first, 1, writes, &y[to * out + first]);
      }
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
    Values state(n), cell(n);
    for (int step = 0; step < lstm.steps; ++step) {
      Values z(x.begin() + step * 4 * n, x.begin() + (step + 1) * 4 * n);
      AddProduct(state.data(), Variable(op.in[1]), n, 4 * n, z.data());
      for (int i = 0; i < n && Keeps(op.in[2], step); ++i) {
        cell[i] = Logistic(z[n + i]) * cell[i] + Logistic(z[i]) * std::tanh(z[2 * n + i]);
        state[i] = Logistic(z[3 * n + i]) * std::tanh(cell[i]);
      }
      std::ranges::copy(state, &y[lstm.sequences * step * n]);
    }
  }

  const Graph& graph_;
  const Examples& examples_;
  const Batch& batch_;
  const double* variables_;
  std::vector<Tensors> rows_;
  double penalty_ = 0;
  // Of the current op.
  size_t example_ = 0;
  Tensors* tensors_ = nullptr;
  Values mean_, variance_;
};

}  // namespace

Score ReferenceScore(const Graph& graph, const Examples& examples, const Batch& batch,
                     std::span<const double> variables, std::map<int64_t, double>* statistic_deltas) {
  return Interpreter(graph, examples, batch, variables.data()).Run(statistic_deltas);
}

}  // namespace halyard
