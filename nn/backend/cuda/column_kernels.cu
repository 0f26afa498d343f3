// Sums over a matrix's columns, and batch normalization, whose columns are channels.
#include <algorithm>

#include "nn/backend/cuda/channel_sums.cuh"
#include "nn/backend/cuda/tails.cuh"

namespace halyard::cuda {
namespace {

constexpr int kMostPacks = 16;

// A block takes `packs` packs of columns side by side, and as many rows at once as its other threads allow. A thread
// has the loads of a group of rows in flight together, `stride` rows apart.
struct Matrix {
  Matrix(int64_t row_count, int column_count, int group, uint32_t most_blocks_down = UINT32_MAX)
      : rows(row_count),
        columns(column_count),
        width(columns % kWide == 0 ? kWide : 1),
        packs(std::min(columns / width, kMostPacks)),
        lanes(kThreads / packs),
        across(DivideUp(columns / width, packs)),
        stride(lanes * std::min(DivideUp<uint32_t>(rows, lanes * group), most_blocks_down)) {}

  uint32_t blocks() const { return stride / lanes * across; }

  __device__ int BlockRow() const { return blockIdx.x / across; }
  __device__ int FirstColumn() const { return blockIdx.x % across * packs * width; }
  __device__ int Column() const { return FirstColumn() + threadIdx.x % packs * width; }
  __device__ uint32_t FirstRow() const {
    return threadIdx.x / packs < lanes && Column() < columns ? BlockRow() * lanes + threadIdx.x / packs : rows;
  }
  // Rows past the end stand for the first, so that loads need no branch.
  __device__ uint32_t Index(uint32_t row) const { return row < rows ? row * columns + Column() : 0; }

  uint32_t rows;
  int columns, width, packs, lanes, across;
  uint32_t stride;
};

// Normalizing holds more for each row, and a larger group would halve the blocks that fit on the card.
constexpr int kSummedGroup = 4, kMappedGroup = 2;

template <typename T, int N>
__global__ void __launch_bounds__(kThreads) SumKernel(Matrix m, uint32_t rows_per_example, const DeviceBatch* batch,
                                                      void* values, Tail tail, ChannelSums wanted) {
  __shared__ Floats<N> shares[2 * kThreads];
  __shared__ float totals[kThreads];
  AwaitInputs();
  Floats<N> plain = {}, products = {};
  for (uint32_t start = m.FirstRow(); start < m.rows; start += kSummedGroup * m.stride) {
    const Floats<N> centre = CentreOf<T, N>(wanted, m.Column());
    Fetched<T, N> given[kSummedGroup], factors[kSummedGroup];
    TailOperands<T, N> operands[kSummedGroup];
#pragma unroll
    for (int g = 0; g < kSummedGroup; ++g) {
      const uint32_t index = m.Index(start + g * m.stride);
      given[g] = Fetch<T, N>(values, index), factors[g] = FetchFactor<T, N>(wanted, index), operands[g] = {tail, index};
    }
#pragma unroll
    for (int g = 0; g < kSummedGroup; ++g) {
      const uint32_t row = start + g * m.stride;
      Floats<N> passed = Widen(given[g]);
      PassThrough(tail, batch, operands[g], passed);
      if (row < batch->rows * rows_per_example) AddTerms(wanted, factors[g], passed, centre, plain, products);
      if (row < m.rows && !tail.finish.DoesNothing()) Store<T, N>(values, operands[g].index, passed);
    }
  }
  const int lane = threadIdx.x / m.packs, pack = threadIdx.x % m.packs;
  if (lane < m.lanes) shares[2 * lane * m.packs + pack] = plain, shares[(2 * lane + 1) * m.packs + pack] = products;
  __syncthreads();
  // Several threads share each of the block's sums, and then one adds up their parts.
  const int sums = 2 * N * m.packs, parts = kThreads / sums;
  float sum = 0;
  for (int i = threadIdx.x / sums; threadIdx.x < parts * sums && i < m.lanes; i += parts) {
    sum += reinterpret_cast<const float*>(shares)[i * sums + threadIdx.x % sums];
  }
  totals[threadIdx.x] = sum;
  __syncthreads();
  const int column = m.FirstColumn() + threadIdx.x % (sums / 2);
  if (threadIdx.x >= sums || column >= m.columns) return;
  for (int part = 1; part < parts; ++part) sum += totals[part * sums + threadIdx.x];
  AddToTotal(wanted, m.columns, m.BlockRow(), column, threadIdx.x / (sums / 2), sum);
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
template <typename T, int N, typename Pass, TailKind kKind>
__global__ void __launch_bounds__(kThreads, 8 / sizeof(T))
    NormalizeKernel(Matrix m, NormOperands o, Pass pass, const void* dy, const DeviceBatch* batch, Tail given,
                    void* out) {
  __shared__ ChannelMap maps[kMostPacks * N];
  const Tail tail = Known<kKind>(given);
  const uint32_t start = m.FirstRow();
  uint32_t indices[kMappedGroup];
#pragma unroll
  for (int g = 0; g < kMappedGroup; ++g) indices[g] = m.Index(start + g * m.stride);
  AwaitInputs();
  Fetched<T, N> x[kMappedGroup], gradient[kMappedGroup] = {};
  TailOperands<T, N> operands[kMappedGroup];
#pragma unroll
  for (int g = 0; g < kMappedGroup; ++g) {
    x[g] = Fetch<T, N>(o.x, indices[g]), operands[g] = {tail, indices[g]};
    if (Pass::kReadsGradient) gradient[g] = Fetch<T, N>(dy, indices[g]);
  }
  const uint32_t filled = batch->rows * o.norm.pixels;
  if (const int channel = m.FirstColumn() + threadIdx.x; threadIdx.x < m.packs * N && channel < m.columns) {
    maps[threadIdx.x % N * kMostPacks + threadIdx.x / N] =
        pass.template MapOf<T>(o, *batch, channel, m.BlockRow() == 0);
  }
  __syncthreads();
  if (start >= m.rows) return;
  Floats<N> values[kMappedGroup];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const ChannelMap map = maps[i * kMostPacks + threadIdx.x % m.packs];
#pragma unroll
    for (int g = 0; g < kMappedGroup; ++g) {
      float mapped = (Widen(x[g]).v[i] - map.mean) * map.x_scale + map.shift;
      if (Pass::kReadsGradient) mapped += Widen(gradient[g]).v[i] * map.dy_scale;
      values[g].v[i] = start + g * m.stride < filled ? mapped : 0;
    }
  }
#pragma unroll
  for (int g = 0; g < kMappedGroup; ++g) {
    PassThrough(tail, batch, operands[g], values[g]);
    if (start + g * m.stride < m.rows) Store<T, N>(out, indices[g], values[g]);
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
  const Matrix matrix(tail.size / o.norm.channels, o.norm.channels, kMappedGroup);
  WithPack(launch, matrix.columns, [&](auto type, auto n) {
    WithKind(tail, /*may_be_empty=*/true, [&](auto kind) {
      Start(NormalizeKernel<decltype(type), n.value, Pass, kind.value>, launch.stream, matrix.blocks(), kThreads,
            matrix, o, pass, dy, launch.batch, tail, out);
    });
  });
}

}  // namespace

void SumChannels(const Launch& launch, int channels, void* values, const Tail& tail, const ChannelSums& sums) {
  // Each block adds to the totals once.
  constexpr uint32_t kMostBlocksDown = 1024;
  const Matrix matrix(tail.size / channels, channels, kSummedGroup, kMostBlocksDown);
  WithPack(launch, channels, [&](auto type, auto n) {
    Start(SumKernel<decltype(type), n.value>, launch.stream, matrix.blocks(), kThreads, matrix, tail.width / channels,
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
