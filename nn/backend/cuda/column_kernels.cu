// Sums over a matrix's columns, and batch normalization, whose columns are channels.
#include <algorithm>

#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {
namespace {

// Rows whose loads a thread has in flight together.
constexpr int kGroup = 4;
constexpr int kMostPacks = 16;

// A block takes `packs` packs of columns side by side, and as many rows at once as its other threads allow.
struct Matrix {
  Matrix(int64_t row_count, int column_count)
      : rows(row_count),
        columns(column_count),
        width(columns % kWide == 0 ? kWide : 1),
        packs(std::min(columns / width, kMostPacks)) {}

  dim3 Blocks() const {
    constexpr uint32_t kMostBlocksDown = 1024;
    return dim3(DivideUp(columns / width, packs),
                std::min(DivideUp<uint32_t>(rows, lanes() * kGroup), kMostBlocksDown));
  }

  __host__ __device__ int lanes() const { return kThreads / packs; }
  __device__ int FirstColumn() const { return blockIdx.x * packs * width; }
  __device__ int Column() const { return FirstColumn() + threadIdx.x % packs * width; }
  __device__ uint32_t FirstRow() const {
    return threadIdx.x / packs < lanes() && Column() < columns ? blockIdx.y * lanes() + threadIdx.x / packs : rows;
  }
  __device__ uint32_t Stride() const { return gridDim.y * lanes(); }
  // Rows past the end stand for the first, so that loads need no branch.
  __device__ uint32_t Index(uint32_t row) const { return (row < rows ? row : 0) * columns + Column(); }

  uint32_t rows;
  int columns, width, packs;
};

template <typename T, int N>
__global__ void __launch_bounds__(kThreads) SumKernel(Matrix m, uint32_t rows_per_example, const DeviceBatch* batch,
                                                      void* values, Tail tail, ChannelSums wanted) {
  __shared__ Floats<N> shares[2 * kThreads];
  __shared__ float totals[kThreads];
  AwaitInputs();
  Floats<N> plain = {}, products = {};
  for (uint32_t start = m.FirstRow(); start < m.rows; start += kGroup * m.Stride()) {
    const Floats<N> centre = CentreOf<T, N>(wanted, m.Column());
    Floats<N> group[kGroup];
#pragma unroll
    for (int g = 0; g < kGroup; ++g) group[g] = Load<T, N>(values, m.Index(start + g * m.Stride()));
#pragma unroll
    for (int g = 0; g < kGroup; ++g) {
      const uint32_t row = start + g * m.Stride();
      PassThrough<T, N>(tail, batch, m.Index(row), group[g]);
      AddTerms<T, N>(wanted, m.Index(row), group[g], centre, row < batch->rows * rows_per_example, plain, products);
    }
#pragma unroll
    for (int g = 0; g < kGroup; ++g) {
      if (start + g * m.Stride() < m.rows && !tail.finish.DoesNothing()) {
        Store<T, N>(values, m.Index(start + g * m.Stride()), group[g]);
      }
    }
  }
  const int lane = threadIdx.x / m.packs, pack = threadIdx.x % m.packs;
  if (lane < m.lanes()) shares[2 * lane * m.packs + pack] = plain, shares[(2 * lane + 1) * m.packs + pack] = products;
  __syncthreads();
  // Several threads share each of the block's sums, and then one adds up their parts.
  const int sums = 2 * N * m.packs, parts = kThreads / sums;
  float sum = 0;
  for (int i = threadIdx.x / sums; threadIdx.x < parts * sums && i < m.lanes(); i += parts) {
    sum += reinterpret_cast<const float*>(shares)[i * sums + threadIdx.x % sums];
  }
  totals[threadIdx.x] = sum;
  __syncthreads();
  const int column = m.FirstColumn() + threadIdx.x % (sums / 2);
  if (threadIdx.x >= sums || column >= m.columns) return;
  for (int part = 1; part < parts; ++part) sum += totals[part * sums + threadIdx.x];
  AddToTotal(wanted, m.columns, blockIdx.y, column, threadIdx.x / (sums / 2), sum);
}

// A channel's sums of u and of u * v.
__device__ __forceinline__ float2 TotalsOf(const double* totals, int channels, int channel) {
  double2 sum = {};
#pragma unroll
  for (int copy = 0; copy < kTotalCopies; ++copy) {
    const double2 part = reinterpret_cast<const double2*>(totals)[copy * channels + channel];
    sum.x += part.x, sum.y += part.y;
  }
  return make_float2(sum.x, sum.y);
}

__global__ void NarrowKernel(const double* totals, int columns, float* sums) {
  AwaitInputs();
  const int column = blockIdx.x * kThreads + threadIdx.x;
  if (column < columns) sums[column] = TotalsOf(totals, columns, column).x;
}

// Every block works out its own channels' maps, which is sooner done than another launch. The first row of blocks
// also writes what the op has to say of each channel.
template <typename T, int N, typename Pass>
__global__ void __launch_bounds__(kThreads) NormalizeKernel(Matrix m, NormOperands o, Pass pass, const void* dy,
                                                            const DeviceBatch* batch, Tail tail, void* out) {
  __shared__ ChannelMap maps[kMostPacks * N];
  AwaitInputs();
  uint32_t start = m.FirstRow();
  Floats<N> x[kGroup], gradient[kGroup] = {};
  const auto load = [&] {
#pragma unroll
    for (int g = 0; g < kGroup && start < m.rows; ++g) {
      x[g] = Load<T, N>(o.x, m.Index(start + g * m.Stride()));
      if (Pass::kReadsGradient) gradient[g] = Load<T, N>(dy, m.Index(start + g * m.Stride()));
    }
  };
  load();
  const uint32_t filled = batch->rows * o.norm.pixels;
  if (const int channel = m.FirstColumn() + threadIdx.x; threadIdx.x < m.packs * N && channel < m.columns) {
    maps[threadIdx.x % N * kMostPacks + threadIdx.x / N] = pass.template MapOf<T>(o, *batch, channel, blockIdx.y == 0);
  }
  __syncthreads();
  for (; start < m.rows; start += kGroup * m.Stride(), load()) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const ChannelMap map = maps[i * kMostPacks + threadIdx.x % m.packs];
#pragma unroll
      for (int g = 0; g < kGroup; ++g) {
        const float mapped = (x[g].v[i] - map.mean) * map.x_scale + gradient[g].v[i] * map.dy_scale + map.shift;
        x[g].v[i] = start + g * m.Stride() < filled ? mapped : 0;
      }
    }
#pragma unroll
    for (int g = 0; g < kGroup; ++g) PassThrough<T, N>(tail, batch, m.Index(start + g * m.Stride()), x[g]);
#pragma unroll
    for (int g = 0; g < kGroup; ++g) {
      if (start + g * m.Stride() < m.rows) Store<T, N>(out, m.Index(start + g * m.Stride()), x[g]);
    }
  }
}

struct Forward {
  static constexpr bool kReadsGradient = false;

  template <typename T>
  __device__ ChannelMap MapOf(const NormOperands& o, const DeviceBatch& batch, int c, bool writes) const {
    const Moments moving = {mean[c], variance[c]};
    Moments moments = moving;
    if (o.sums.totals != nullptr) {
      const float2 totals = TotalsOf(o.sums.totals, o.norm.channels, c);
      moments =
          MomentsOf(CentreOf<T, 1>(o.sums, c).v[0], totals.x, totals.y, static_cast<float>(batch.rows * o.norm.pixels));
    }
    const ChannelMap map =
        NormalizingMap(moments, o.norm.epsilon, o.gamma != nullptr ? o.gamma[c] : 1, beta != nullptr ? beta[c] : 0);
    if (writes && o.sums.totals != nullptr) {
      o.moments[c] = moments;
      dmean[c] = MovingDelta(moving.mean, moments.mean, o.norm.momentum, batch.rows * batch.gradient_scale);
      dvariance[c] = MovingDelta(moving.variance, moments.variance, o.norm.momentum, batch.rows * batch.gradient_scale);
    }
    return map;
  }

  const float *beta, *mean, *variance;
  float *dmean, *dvariance;
};

struct Backward {
  static constexpr bool kReadsGradient = true;

  template <typename T>
  __device__ ChannelMap MapOf(const NormOperands& o, const DeviceBatch& batch, int c, bool writes) const {
    const float2 totals = TotalsOf(o.sums.totals, o.norm.channels, c);
    float scale_gradient = 0;
    const ChannelMap map = GradientMap(o.moments[c], o.norm.epsilon, o.gamma != nullptr ? o.gamma[c] : 1, totals.x,
                                       totals.y, batch.rows * o.norm.pixels, scale_gradient);
    if (writes && dgamma != nullptr) dgamma[c] = scale_gradient;
    if (writes && dbeta != nullptr) dbeta[c] = totals.x;
    return map;
  }

  float *dgamma, *dbeta;
};

template <typename Pass>
void Normalize(const Launch& launch, const NormOperands& o, const Pass& pass, const void* dy, const Tail& tail,
               void* out) {
  const Matrix matrix(tail.size / o.norm.channels, o.norm.channels);
  WithPack(launch, matrix.columns, [&](auto type, auto n) {
    Start(NormalizeKernel<decltype(type), n.value, Pass>, launch.stream, matrix.Blocks(), kThreads, matrix, o, pass, dy,
          launch.batch, tail, out);
  });
}

}  // namespace

void SumChannels(const Launch& launch, int channels, void* values, const Tail& tail, const ChannelSums& sums) {
  const Matrix matrix(tail.size / channels, channels);
  WithPack(launch, channels, [&](auto type, auto n) {
    Start(SumKernel<decltype(type), n.value>, launch.stream, matrix.Blocks(), kThreads, matrix, tail.width / channels,
          launch.batch, values, tail, sums);
  });
}

void PlainTotals(const Launch& launch, const double* totals, int channels, float* sums) {
  Start(NarrowKernel, launch.stream, DivideUp(channels, kThreads), kThreads, totals, channels, sums);
}

void Normalize(const Launch& launch, const NormOperands& operands, const float* beta, const float* mean,
               const float* variance, float* dmean, float* dvariance, const Tail& tail, void* y) {
  Normalize(launch, operands, Forward{beta, mean, variance, dmean, dvariance}, nullptr, tail, y);
}

void NormalizeGradient(const Launch& launch, const NormOperands& operands, const void* dy, float* dgamma, float* dbeta,
                       const Tail& tail, void* dx) {
  Normalize(launch, operands, Backward{dgamma, dbeta}, dy, tail, dx);
}

}  // namespace halyard::cuda
