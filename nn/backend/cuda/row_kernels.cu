// A warp for each row. It widens the row into scratch space, runs the maths that the CPU does, and narrows the result.
#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {
namespace {

constexpr int kRowsPerBlock = 4;

template <typename T, typename Math>
__global__ void RowKernel(const __grid_constant__ Math math, const DeviceBatch* batch, uint32_t rows, int width,
                          const void* a, const void* b, float* scratch, void* out) {
  AwaitInputs();
  const size_t row = blockIdx.x * kRowsPerBlock + threadIdx.x / 32;
  if (row >= rows) return;
  const Warp warp = {static_cast<int>(threadIdx.x % 32)};
  // Narrow rows, such as ten classes, stay on the chip.
  constexpr int kNarrow = 128;
  __shared__ float near[kRowsPerBlock][3 * kNarrow];
  float* own = width <= kNarrow ? near[threadIdx.x / 32] : scratch + 3 * row * width;
  for (int i = warp.first; i < width; i += warp.stride) {
    own[i] = LoadOne<T>(a, row * width + i);
    own[width + i] = b != nullptr ? LoadOne<T>(b, row * width + i) : 0;
    own[2 * width + i] = 0;
  }
  __syncwarp();
  math(warp, *batch, row, own, own + width, width, own + 2 * width);
  for (int i = warp.first; i < width; i += warp.stride) StoreOne<T>(out, row * width + i, own[2 * width + i]);
}

template <typename Math>
void ForEachRow(const Launch& launch, const Math& math, int64_t rows, int width, const void* a, const void* b,
                float* scratch, void* out) {
  WithType(launch, [&](auto type) {
    Start(RowKernel<decltype(type), Math>, launch.stream, DivideUp<int64_t>(rows, kRowsPerBlock), 32 * kRowsPerBlock,
          math, launch.batch, rows, width, a, b, scratch, out);
  });
}

struct SoftmaxMath {
  __device__ void operator()(Warp warp, const DeviceBatch&, size_t, const float* x, const float*, int width,
                             float* y) const {
    SoftmaxRow(warp, x, width, y);
  }
};

struct SoftmaxGradientMath {
  __device__ void operator()(Warp warp, const DeviceBatch&, size_t, const float* dy, const float* y, int width,
                             float* dx) const {
    SoftmaxGradientRow(warp, dy, y, width, dx);
  }
};

struct LossMath {
  __device__ void operator()(Warp warp, const DeviceBatch& batch, size_t row, const float* x, const float*, int width,
                             float* dx) const {
    if (row >= batch.rows) return;
    ScoreRow(
        warp, objective,
        {x, batch.labels + size_t{batch.examples[row]} * objective.label_width(), class_weights, batch.gradient_scale,
         batch.faults, predictions + row * width, dx, results + row * (1 + objective.metric_count)});
  }
  Objective objective;
  const float* class_weights;
  float* predictions;
  float* results;
};

__device__ float SumEvery(Warp warp, const float* values, int count, int stride) {
  float sum = 0;
  for (int i = warp.first; i < count; i += warp.stride) sum += values[size_t{1} * i * stride];
  return warp.Sum(sum);
}

// One warp. AUC's counts are whole numbers, so the order of their additions does not matter.
__global__ void ScoreKernel(const DeviceBatch* batch, const __grid_constant__ Objective objective,
                            const float* predictions, const float* results, const float* penalty) {
  AwaitInputs();
  const Warp warp = {static_cast<int>(threadIdx.x)};
  const int rows = batch->rows, width = objective.width, stride = 1 + objective.metric_count;
  double* sums = batch->score;
  for (int i = warp.first; i < objective.score_size; i += warp.stride) sums[i] = 0;
  __syncwarp();
  const float each = penalty != nullptr ? SumEvery(warp, penalty, kPenaltyParts, 1) : 0;
  const float loss = SumEvery(warp, results, rows, stride) + rows * each;
  if (warp.first == 0) sums[0] = rows, sums[1] = loss;
  for (int m = 0; m < objective.metric_count; ++m) {
    const Metric& metric = objective.metrics[m];
    if (metric.kind != MetricKind::kAuc) {
      const float sum = SumEvery(warp, results + 1 + m, rows, stride);
      if (warp.first == 0) sums[metric.first_sum] = sum;
      continue;
    }
    for (int i = warp.first; i < rows * width; i += warp.stride) {
      const float label = batch->labels[size_t{batch->examples[i / width]} * width + i % width];
      atomicAdd(&sums[AucSum(metric, predictions[i], label)], 1.0);
    }
  }
}

}  // namespace

void Softmax(const Launch& launch, int64_t rows, int width, const void* x, float* scratch, void* y) {
  ForEachRow(launch, SoftmaxMath(), rows, width, x, nullptr, scratch, y);
}

void SoftmaxGradient(const Launch& launch, int64_t rows, int width, const void* dy, const void* y, float* scratch,
                     void* dx) {
  ForEachRow(launch, SoftmaxGradientMath(), rows, width, dy, y, scratch, dx);
}

void Loss(const Launch& launch, int rows, const Objective& objective, const float* class_weights, const void* x,
          float* scratch, float* predictions, float* results, void* dx) {
  ForEachRow(launch, LossMath{objective, class_weights, predictions, results}, rows, objective.width, x, nullptr,
             scratch, dx);
}

void SumScores(const Launch& launch, const Objective& objective, const float* predictions, const float* results,
               const float* penalty) {
  Start(ScoreKernel, launch.stream, 1, 32, launch.batch, objective, predictions, results, penalty);
}

}  // namespace halyard::cuda
