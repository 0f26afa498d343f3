// Ops that treat each example as one row of values.
#include <cstring>

#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {

void Compiler::Add(const op::LoadFeatures& input, const Op& op) {
  const Place x = New(op.out[0]);
  const int64_t width = WidthOf(op.out[0]);
  const int64_t row_bytes = examples_.row_bytes;
  const int64_t bytes = width * ElementBytes(input.type);
  const auto* features = static_cast<const uint8_t*>(examples_.features) + input.offset;
  steps_.AddLoop({x}, rows_, rows_ * width, [=](const Frame& frame, int64_t begin, int64_t end) {
    constexpr int64_t kRowsAhead = 2;
    constexpr int64_t kBytesAhead = 1024;
    const std::span<const uint32_t> chosen = frame.batch.examples;
    float* out = frame[x] + begin * width;
    for (int64_t row = begin; row < end; ++row, out += width) {
      // Shuffled rows are cache misses that the processor cannot foresee.
      for (int64_t at = 0; row + kRowsAhead < chosen.size() && at < std::min(bytes, kBytesAhead); at += 64) {
        __builtin_prefetch(features + chosen[row + kRowsAhead] * row_bytes + at);
      }
      if (row >= chosen.size()) {
        std::fill_n(out, width, 0.0F);
      } else if (input.type == ElementType::kUint8) {
        BytesToFloats(features + chosen[row] * row_bytes, out, width);
      } else if (input.type == ElementType::kInt32) {
        std::copy_n(reinterpret_cast<const int32_t*>(features + chosen[row] * row_bytes), width, out);
      } else {
        std::memcpy(out, features + chosen[row] * row_bytes, bytes);
      }
    }
  });
}

void Compiler::Add(const op::Elementwise&, const Op& op) { AddFinish(op.in[0], op.out[0]); }

void Compiler::Add(const op::ShiftChannels& shift, const Op& op) {
  const Place x = Plain(op.in[0]);
  const Place y = New(op.out[0]);
  const int64_t size = graph_.tensors[op.out[0]].size;
  steps_.AddLoop({x, y}, size / shift.out_channels, size, [=](const Frame& frame, int64_t begin, int64_t end) {
    const float* in = frame[x] + std::max(-shift.shift, 0);
    const int before = std::max(shift.shift, 0), copied = std::min(shift.in_channels, shift.out_channels);
    if (copied < shift.out_channels) {
      std::fill(frame[y] + begin * shift.out_channels, frame[y] + end * shift.out_channels, 0.0F);
    }
    float* out = frame[y] + before;
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      std::copy_n(in + pixel * shift.in_channels, copied, out + pixel * shift.out_channels);
    }
  });
}

void Compiler::Add(const op::Softmax& softmax, const Op& op) {
  const Place x = Plain(op.in[0]);
  const Place y = New(op.out[0]);
  const int64_t size = graph_.tensors[op.out[0]].size;
  steps_.AddLoop({x, y}, size / softmax.width, size,
                 [=, width = softmax.width](const Frame& frame, int64_t begin, int64_t end) {
                   for (int64_t at = begin * width; at < end * width; at += width) {
                     Softmax(frame[x] + at, width, frame[y] + at);
                   }
                 });
}

void Compiler::Add(const op::SoftmaxGradient& softmax, const Op& op) {
  const Place dy = Plain(op.in[0]);
  const Place y = Plain(op.in[1]);
  const Place dx = New(op.out[0]);
  const int64_t size = graph_.tensors[op.out[0]].size;
  steps_.AddLoop({dy, y, dx}, size / softmax.width, size,
                 [=, width = softmax.width](const Frame& frame, int64_t begin, int64_t end) {
                   for (int64_t at = begin * width; at < end * width; at += width) {
                     SoftmaxGradient(frame[dy] + at, frame[y] + at, width, frame[dx] + at);
                   }
                 });
}

}  // namespace halyard::cpu
