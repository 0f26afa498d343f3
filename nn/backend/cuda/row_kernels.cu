// A warp for each row. It widens the row into scratch space, runs the maths that the CPU does, and narrows the result.
#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {
namespace {

constexpr int kRowsPerBlock = 4;

template <typename T, typename Math>
__global__ void RowKernel(Math math, const DeviceBatch* batch, uint32_t rows, int width, const void* a, const void* b,
                          float* scratch, void* out) {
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
    const RowScore score = LossRow(warp, kind, x, batch.labels + size_t{batch.examples[row]} * label_width, width,
                                   batch.gradient_scale, dx);
    if (warp.first == 0) scores[row] = score;
  }
  LossKind kind;
  int label_width;
  RowScore* scores;
};

__global__ void ScoreKernel(const DeviceBatch* batch, const RowScore* scores) {
  AwaitInputs();
  const Warp warp = {static_cast<int>(threadIdx.x)};
  float loss = 0, correct = 0;
  for (int row = warp.first; row < batch->rows; row += warp.stride) {
    loss += scores[row].loss, correct += scores[row].correct;
  }
  const DeviceScore total = {warp.Sum(loss), static_cast<int>(warp.Sum(correct))};
  if (warp.first == 0) *batch->score = total;
}

}  // namespace

void Softmax(const Launch& launch, int64_t rows, int width, const void* x, float* scratch, void* y) {
  ForEachRow(launch, SoftmaxMath(), rows, width, x, nullptr, scratch, y);
}

void SoftmaxGradient(const Launch& launch, int64_t rows, int width, const void* dy, const void* y, float* scratch,
                     void* dx) {
  ForEachRow(launch, SoftmaxGradientMath(), rows, width, dy, y, scratch, dx);
}

void Loss(const Launch& launch, int rows, const op::Loss& loss, int label_width, const void* x, float* scratch,
          RowScore* scores, void* dx) {
  ForEachRow(launch, LossMath{loss.kind, label_width, scores}, rows, loss.width, x, nullptr, scratch, dx);
}

void SumScores(const Launch& launch, const RowScore* scores) {
  Start(ScoreKernel, launch.stream, 1, 32, launch.batch, scores);
}

}  // namespace halyard::cuda
