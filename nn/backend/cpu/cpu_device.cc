#include "nn/backend/cpu/cpu_device.h"

#include <cstring>
#include <map>

#include "nn/backend/cpu/kernels.h"
#include "nn/backend/cpu/onednn.h"
#include "nn/backend/cpu/tiling.h"

namespace halyard::cpu {
namespace {

// Turns each op into steps. An image stays in the format that its convolution wrote until a reader needs another.
class Compiler {
 public:
  Compiler(const Graph& graph, const Examples& examples, StepList& steps, int threads)
      : graph_(graph), examples_(examples), tiling_(graph, threads), steps_(steps), dnn_(steps) {}

  void Compile() {
    const auto tiled = [&](const Op& op) { return tiling_.Covers(op); };
    for (auto op = graph_.ops.begin(); op != graph_.ops.end();) {
      const auto end = tiled(*op) ? std::find_if_not(op, graph_.ops.end(), tiled) : op + 1;
      for (const Range part : tiled(*op) ? tiling_.tiles() : std::vector{Whole()}) {
        part_ = part;
        rows_ = part.size();
        std::for_each(op, end, [&](const Op& each) { Compile(each); });
      }
      op = end;
    }
  }

 private:
  void Compile(const Op& op) {
    finish_ = op.finish;
    std::visit([&](const auto& kind) { Add(kind, op); }, op.kind);
    if (!finish_.DoesNothing()) AddFinish(op.out[0], op.out[0]);
    const Tensor& result = graph_.tensors[op.out[0]];
    if (result.storage == Storage::kGradient && part_.end == graph_.rows) {
      steps_.Add({}, [from = result.offset](const Frame& frame) { frame.ready(from); });
    }
  }

  Range Whole() const { return {0, graph_.rows}; }
  int64_t WidthOf(TensorId id) const { return graph_.tensors[id].size / graph_.rows; }
  Copies& Held(TensorId id, Range part) { return copies_[{id, part.begin, part.end}]; }

  // The current rows of a tensor that is stored whole, in the graph's order.
  Stored Slice(TensorId id, Place whole) const {
    return {.place = {whole.storage, whole.at, part_.begin * WidthOf(id)}, .floats = rows_ * WidthOf(id)};
  }

  // The current rows of an activation, whether it was written whole or in tiles.
  Copies& CopiesOf(TensorId id) {
    Copies& held = Held(id, part_);
    if (!held.empty()) return held;
    if (part_ != Whole()) return held = {Slice(id, dnn_.In(nullptr, Held(id, Whole())).place)};
    const Place whole = New(id);
    for (const Range tile : tiling_.tiles()) {
      const Stored piece = dnn_.In(nullptr, Held(id, tile));
      steps_.Add({piece.place, whole}, [=, at = tile.begin * WidthOf(id)](const Frame& frame) {
        std::copy_n(frame[piece.place], piece.floats, frame[whole] + at);
      });
    }
    return held;
  }

  // An operand, in the graph's order.
  Place Plain(TensorId id) {
    if (id == kNoTensor) return {};
    const Tensor& tensor = graph_.tensors[id];
    return tensor.storage == Storage::kActivation ? dnn_.In(nullptr, CopiesOf(id)).place
                                                  : Place{tensor.storage, tensor.offset};
  }

  // Room for a result in the graph's order. Tiles write straight into the whole.
  Place New(TensorId id) {
    const int64_t floats = graph_.tensors[id].size;
    if (part_.begin == 0) Held(id, Whole()) = {{.place = steps_.NewBuffer(floats * sizeof(float)), .floats = floats}};
    return CopiesOf(id)[0].place;
  }

  // Room for a result that is stored like another tensor.
  Place NewLike(TensorId id, Stored model) {
    model.place = steps_.NewBuffer(model.floats * sizeof(float));
    Held(id, part_) = {model};
    return model.place;
  }

  // True if the op's Finish is a ReLU alone, which the caller then applies.
  bool TakeRelu() {
    Finish rest = finish_;
    rest.relu = false;
    return rest.DoesNothing() && std::exchange(finish_.relu, false);
  }

  // In place if `in` is `out`.
  void AddFinish(TensorId in, TensorId out) {
    const Finish finish = std::exchange(finish_, {});
    // A mask is drawn in the graph's order, and an offset would spoil a format's padding.
    const Stored x = dnn_.In(finish.Drops() || finish.offset != 0 ? nullptr : CopiesOf(in)[0].format, CopiesOf(in));
    const Place gate = finish.Gates() ? dnn_.In(x.format, CopiesOf(finish.gate)).place : Place{};
    if (in == out) Held(out, part_) = {x};
    const Place y = in == out ? x.place : NewLike(out, x);
    const int64_t width = x.floats / rows_;
    steps_.AddLoop({x.place, gate, y}, rows_, x.floats,
                   [=, first_row = part_.begin](const Frame& frame, int64_t begin, int64_t end) {
                     const int64_t together = finish.Drops() ? 1 : end - begin;
                     for (int64_t row = begin; row < end; row += together) {
                       ApplyFinish(finish,
                                   finish.MaskKey(frame.batch.epoch_key, frame.batch.first_position + first_row + row),
                                   frame[x.place] + row * width, gate.exists() ? frame[gate] + row * width : nullptr,
                                   frame[y] + row * width, together * width);
                     }
                   });
  }

  void Add(const op::LoadFeatures&, const Op& op) {
    const Place x = New(op.out[0]);
    const int64_t width = WidthOf(op.out[0]);
    const int64_t row_bytes = width * ElementBytes(examples_.feature_type);
    const auto* features = static_cast<const uint8_t*>(examples_.features);
    const bool bytes = examples_.feature_type == ElementType::kUint8;
    steps_.AddLoop({x}, rows_, rows_ * width, [=](const Frame& frame, int64_t begin, int64_t end) {
      constexpr int64_t kRowsAhead = 2;
      constexpr int64_t kBytesAhead = 1024;
      const std::span<const uint32_t> chosen = frame.batch.examples;
      float* out = frame[x] + begin * width;
      for (int64_t row = begin; row < end; ++row, out += width) {
        // Shuffled rows are cache misses that the processor cannot foresee.
        for (int64_t at = 0; row + kRowsAhead < chosen.size() && at < std::min(row_bytes, kBytesAhead); at += 64) {
          __builtin_prefetch(features + chosen[row + kRowsAhead] * row_bytes + at);
        }
        if (row >= chosen.size()) {
          std::fill_n(out, width, 0.0F);
        } else if (bytes) {
          BytesToFloats(features + chosen[row] * row_bytes, out, width);
        } else {
          std::memcpy(out, features + chosen[row] * row_bytes, row_bytes);
        }
      }
    });
  }

  void Add(const op::Elementwise&, const Op& op) { AddFinish(op.in[0], op.out[0]); }

  void Add(const op::Dense& product, const Op& op) {
    dnn_.Dense(product, Plain(op.in[0]), Plain(op.in[1]), Plain(op.in[2]), TakeRelu(), New(op.out[0]));
  }

  void Add(const op::DenseInputGradient& product, const Op& op) {
    dnn_.DenseInputGradient(product, Plain(op.in[0]), Plain(op.in[1]), New(op.out[0]));
  }

  void Add(const op::DenseKernelGradient& product, const Op& op) {
    const Place dy = Plain(op.in[1]);
    dnn_.DenseKernelGradient(product, Plain(op.in[0]), dy, Plain(op.out[0]));
    if (const Place dbias = Plain(op.out[1]); dbias.exists()) {
      steps_.AddLoop({dy}, product.out, product.rows * product.out,
                     [=](const Frame& frame, int64_t begin, int64_t end) {
                       SumColumns(frame[dy], product.rows, product.out, begin, end, frame[dbias]);
                     });
    }
  }

  void Add(const op::Conv& window, const Op& op) {
    Held(op.out[0],
         part_) = {dnn_.Conv(rows_, window, CopiesOf(op.in[0]), Plain(op.in[1]), Plain(op.in[2]), TakeRelu())};
  }

  void Add(const op::ConvInputGradient& window, const Op& op) {
    Held(op.out[0], part_) = {dnn_.ConvInputGradient(rows_, window, CopiesOf(op.in[0]), Plain(op.in[1]))};
  }

  void Add(const op::ConvKernelGradient& window, const Op& op) {
    // Each tile after the first adds its share.
    Place shares[] = {Plain(op.out[0]), Plain(op.out[1])};
    for (int i = 0; i < 2 && part_.begin > 0 && shares[i].exists(); ++i) {
      shares[i] = steps_.NewBuffer(graph_.tensors[op.out[i]].size * sizeof(float));
    }
    dnn_.ConvKernelGradient(rows_, window, CopiesOf(op.in[0]), CopiesOf(op.in[1]), shares[0], shares[1]);
    for (int i = 0; i < 2 && part_.begin > 0 && shares[i].exists(); ++i) {
      steps_.Add({shares[i]}, [share = shares[i], sum = Plain(op.out[i]), size = graph_.tensors[op.out[i]].size](
                                  const Frame& frame) { AddInto(frame[share], frame[sum], size); });
    }
  }

  // Pooling reads a convolution's format as it is and writes the graph's, which saves reordering the larger image.
  void Add(const op::MaxPool& window, const Op& op) {
    Stored x = CopiesOf(op.in[0])[0];
    if (x.format && ChannelBlock(*x.format) == 0) x = dnn_.In(nullptr, CopiesOf(op.in[0]));
    pooled_from_[{op.out[1], part_.begin}] = x;
    const int block = x.format ? ChannelBlock(*x.format) : window.in_channels;
    const Place y = New(op.out[0]);
    const Place choices = NewLike(op.out[1], {.floats = DivideUp<int64_t>(rows_ * WidthOf(op.out[1]), 2)});
    const int64_t large = x.floats / rows_;
    const int64_t small = WidthOf(op.out[0]);
    steps_.AddLoop({x.place, y, choices}, rows_, x.floats, [=](const Frame& frame, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        MaxPool(window, block, frame[x.place] + row * large, frame[y] + row * small,
                reinterpret_cast<uint16_t*>(frame[choices]) + row * small);
      }
    });
  }

  void Add(const op::MaxPoolGradient& window, const Op& op) {
    const Stored& x = pooled_from_[{op.in[1], part_.begin}];
    const int block = x.format ? ChannelBlock(*x.format) : window.in_channels;
    const Place dy = Plain(op.in[0]);
    const Place choices = Plain(op.in[1]);
    const Place dx = NewLike(op.out[0], x);
    const int64_t large = x.floats / rows_;
    const int64_t small = WidthOf(op.in[0]);
    steps_.AddLoop({dy, choices, dx}, rows_, x.floats, [=](const Frame& frame, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        MaxPoolGradient(window, block, frame[dy] + row * small,
                        reinterpret_cast<uint16_t*>(frame[choices]) + row * small, frame[dx] + row * large);
      }
    });
  }

  void Add(const op::Softmax& softmax, const Op& op) {
    const Place x = Plain(op.in[0]);
    const Place y = New(op.out[0]);
    const int64_t size = graph_.tensors[op.out[0]].size;
    steps_.AddLoop({x, y}, size / softmax.width, size,
                   [=, width = softmax.width](const Frame& frame, int64_t begin, int64_t end) {
                     for (int64_t at = begin * width; at < end * width; at += width) {
                       SoftmaxRow(OneThread(), frame[x] + at, width, frame[y] + at);
                     }
                   });
  }

  void Add(const op::SoftmaxGradient& softmax, const Op& op) {
    const Place dy = Plain(op.in[0]);
    const Place y = Plain(op.in[1]);
    const Place dx = New(op.out[0]);
    const int64_t size = graph_.tensors[op.out[0]].size;
    steps_.AddLoop({dy, y, dx}, size / softmax.width, size,
                   [=, width = softmax.width](const Frame& frame, int64_t begin, int64_t end) {
                     for (int64_t at = begin * width; at < end * width; at += width) {
                       SoftmaxGradientRow(OneThread(), frame[dy] + at, frame[y] + at, width, frame[dx] + at);
                     }
                   });
  }

  void Add(const op::Loss& loss, const Op& op) {
    const Place x = Plain(op.in[0]);
    const Place dx = New(op.out[0]);
    const Place scores = steps_.NewBuffer(rows_ * sizeof(RowScore));
    const int64_t width = loss.width;
    steps_.AddLoop({x, dx, scores}, rows_, rows_ * width,
                   [=, labels = examples_.labels, label_width = examples_.label_width](const Frame& frame,
                                                                                       int64_t begin, int64_t end) {
                     const Batch& batch = frame.batch;
                     const int64_t filled = std::clamp<int64_t>(batch.examples.size(), begin, end);
                     const float* outputs = frame[x];
                     float* gradients = frame[dx];
                     auto* results = reinterpret_cast<RowScore*>(frame[scores]);
                     for (int64_t row = begin; row < filled; ++row) {
                       results[row] = LossRow(OneThread(), loss.kind, outputs + row * width,
                                              labels + batch.examples[row] * label_width, width, batch.gradient_scale,
                                              gradients + row * width);
                     }
                     std::fill(gradients + filled * width, gradients + end * width, 0.0F);
                   });
    steps_.Add({scores}, [=](Frame& frame) {
      for (const RowScore& row : std::span(reinterpret_cast<RowScore*>(frame[scores]), frame.batch.examples.size())) {
        frame.score += {1, row.loss, row.correct};
      }
      frame.score.loss = static_cast<float>(frame.score.loss);
    });
  }

  const Graph& graph_;
  const Examples& examples_;
  const Tiling tiling_;
  StepList& steps_;
  OneDnn dnn_;
  // By tensor and rows.
  std::map<std::tuple<TensorId, int64_t, int64_t>, Copies> copies_;
  // How each max pool's input was stored, by its choices and first row.
  std::map<std::pair<TensorId, int64_t>, Stored> pooled_from_;
  // The current op's rows, how many they are, and what is left to do of its Finish.
  Range part_;
  int rows_ = 0;
  Finish finish_;
};

class CpuDevice : public Device {
 public:
  explicit CpuDevice(int threads) : threads_(threads) {}

  absl::StatusOr<std::unique_ptr<Program>> Compile(const Graph& graph, const Examples& examples) override {
    auto steps = std::make_unique<StepList>(threads_);
    steps->EnterThread();
    RETURN_IF_ERROR(OneDnn::Guard([&] { Compiler(graph, examples, *steps, threads_).Compile(); }));
    RETURN_IF_ERROR(steps->Allocate());
    return steps;
  }

 private:
  int threads_;
};

}  // namespace
}  // namespace halyard::cpu

namespace halyard {

std::unique_ptr<Device> NewCpuDevice(int threads) { return std::make_unique<cpu::CpuDevice>(threads); }

}  // namespace halyard
