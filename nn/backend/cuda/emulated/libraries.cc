// Plain loops in place of cuBLAS and cuDNN.
#include <cuda_bf16.h>

#include <ranges>

#include "nn/backend/cuda/convolutions.h"
#include "nn/backend/cuda/emulated/runtime.h"
#include "nn/backend/cuda/products.h"

namespace halyard::cuda {
namespace {

using Values = std::vector<float>;

void CheckAlignment(const void* array) {
  if (reinterpret_cast<uintptr_t>(array) % 16 != 0) throw Error{Failure("a library's operand is not aligned")};
}

Values Read(bool bfloat16, const void* array, int64_t count) {
  CheckAlignment(array);
  if (array == nullptr) return Values(count);
  if (bfloat16) return {std::from_range, std::span(static_cast<const __nv_bfloat16*>(array), count)};
  return {std::from_range, std::span(static_cast<const float*>(array), count)};
}

void Write(bool bfloat16, const Values& values, void* array) {
  CheckAlignment(array);
  if (bfloat16) {
    std::ranges::copy(values, static_cast<__nv_bfloat16*>(array));
  } else {
    std::ranges::copy(values, static_cast<float*>(array));
  }
}

Values Multiply(const Multiplication& product, const Values& a, const Values& b, const Values& bias) {
  const auto [rows, in, out] = product.size;
  Values c(product.count * rows * out);
  for (int64_t line = 0; line < product.count * rows; ++line) {
    const float *left = &a[line / rows * rows * in], *right = &b[line / rows * in * out];
    for (int64_t row = line % rows, column = 0; column < out; ++column) {
      float sum = bias[column];
      for (int64_t k = 0; k < in; ++k) {
        sum += left[product.transpose_a ? k * rows + row : row * in + k] *
               right[product.transpose_b ? column * in + k : k * out + column];
      }
      c[line * out + column] = product.relu && sum < 0 ? 0 : sum;
    }
  }
  return c;
}

// Adds to the unknown operand.
void Convolve(int rows, const Window& w, Unknown unknown, Values& input, Values& kernel, Values& output) {
  const int depth = w.in_channels / w.groups, taps = w.y.size * w.x.size;
  for (int pixel = 0; pixel < rows * w.y.out * w.x.out; ++pixel) {
    for (int tap = 0; tap < taps; ++tap) {
      const int row = pixel / w.x.out % w.y.out * w.y.stride - w.y.pad_before + tap / w.x.size;
      const int column = pixel % w.x.out * w.x.stride - w.x.pad_before + tap % w.x.size;
      if (row < 0 || row >= w.y.in || column < 0 || column >= w.x.in) continue;
      const int source = (pixel / w.x.out / w.y.out * w.y.in + row) * w.x.in + column;
      for (int channel = 0; channel < w.out_channels; ++channel) {
        float* x = &input[source * w.in_channels + channel / (w.out_channels / w.groups) * depth];
        float* k = &kernel[(channel * taps + tap) * depth];
        float& y = output[pixel * w.out_channels + channel];
        for (int i = 0; i < depth; ++i) {
          if (unknown == Unknown::kOutput) y += x[i] * k[i];
          if (unknown == Unknown::kInput) x[i] += y * k[i];
          if (unknown == Unknown::kKernel) k[i] += y * x[i];
        }
      }
    }
  }
}

}  // namespace

Cublas::Cublas() = default;

ProductPlan Cublas::Plan(const Multiplication& product, GpuPrecision precision) const {
  const bool bfloat16 = precision == GpuPrecision::kBfloat16;
  return {0, [=](cudaStream_t, const void* a, const void* b, const void* bias, void* c, void*) {
            emulated::Submit([=] {
              const auto [rows, in, out] = product.size;
              Write(bfloat16 && !product.float_result,
                    Multiply(product, Read(bfloat16, a, product.count * rows * in),
                             Read(bfloat16, b, product.count * in * out), Read(bfloat16, bias, out)),
                    c);
            });
          }};
}

const ConvolutionPlan& Cudnn::Plan(int rows, const Window& w, Unknown unknown, GpuPrecision precision) {
  const bool bfloat16 = precision == GpuPrecision::kBfloat16;
  const auto launch = [=](cudaStream_t, void* input, void* kernel, void* output, void*) {
    emulated::Submit([=] {
      const auto read = [&](Unknown which, const void* array, int count) {
        return Read(bfloat16, which == unknown ? nullptr : array, count);
      };
      Values x = read(Unknown::kInput, input, rows * w.y.in * w.x.in * w.in_channels);
      Values k = read(Unknown::kKernel, kernel, w.y.size * w.x.size * w.in_channels / w.groups * w.out_channels);
      Values y = read(Unknown::kOutput, output, rows * w.y.out * w.x.out * w.out_channels);
      Convolve(rows, w, unknown, x, k, y);
      if (unknown == Unknown::kOutput) Write(bfloat16, y, output);
      if (unknown == Unknown::kInput) Write(bfloat16, x, input);
      if (unknown == Unknown::kKernel) Write(bfloat16, k, kernel);
    });
  };
  return plans_[{static_cast<int>(plans_.size())}] = {0, launch};
}

}  // namespace halyard::cuda
