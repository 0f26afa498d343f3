// Two sums over each column of a matrix, in one kernel: blocks write partial sums, and the last to finish adds them
// up and uses them. Which block that is does not change the order of any sum.
#include <algorithm>

#include "nn/backend/cuda/kernel_tools.cuh"

namespace halyard::cuda {
namespace {

// A block takes `packs` packs of columns side by side, and as many rows at once as its other threads allow.
struct Grid {
  Grid(int64_t rows, int columns) {
    constexpr int kMostPacks = 16, kRowsPerThread = 4, kMostPartialsPerThread = 32;
    const int n = columns % kWide == 0 ? kWide : 1;
    packs = std::min(columns / n, kMostPacks);
    sums = 2 * n * packs;
    blocks.x = DivideUp(columns / n, packs);
    blocks.y = std::clamp<int64_t>(rows / (kThreads / packs * kRowsPerThread), 1,
                                   std::min(kThreads / sums, 8) * kMostPartialsPerThread);
  }
  int packs;
  int sums;
  dim3 blocks;
};

// For each of `sums` sums, adds up term(0 to count - 1, sum) with all of the block's threads. Leaves them in `totals`.
template <typename Term>
__device__ __forceinline__ void BlockSums(int sums, int count, float* totals, const Term& term) {
  const int parts = kThreads / sums;
  float sum = 0;
  if (threadIdx.x < parts * sums) {
#pragma unroll 8
    for (int i = threadIdx.x / sums; i < count; i += parts) sum += term(i, threadIdx.x % sums);
  }
  totals[threadIdx.x] = sum;
  __syncthreads();
  for (int part = 1; threadIdx.x < sums && part < parts; ++part) sum += totals[part * sums + threadIdx.x];
  if (threadIdx.x < sums) totals[threadIdx.x] = sum;
  __syncthreads();
}

template <typename T, int N, typename Job>
__global__ void __launch_bounds__(kThreads)
    ColumnKernel(Job job, const DeviceBatch* batch, int columns, int packs, ColumnScratch scratch) {
  __shared__ Floats<N> shares[2 * kThreads];
  __shared__ float totals[kThreads];
  __shared__ bool last;
  AwaitInputs();
  const int lanes = kThreads / packs, lane = threadIdx.x / packs, pack = threadIdx.x % packs;
  const int column = (blockIdx.x * packs + pack) * N;
  const int sums = 2 * N * packs;
  Floats<N> first = {}, second = {};
  if (lane < lanes && column < columns) {
    const Floats<N> centre = job.template Centre<T, N>(column);
    const uint32_t rows = job.Rows(*batch);
    // All of a group's loads come before any of its stores, so that they are in flight together.
    constexpr int kGroup = 4;
    const uint32_t stride = gridDim.y * lanes;
    for (uint32_t start = blockIdx.y * lanes + lane; start < rows; start += kGroup * stride) {
      Floats<N> u[kGroup], v[kGroup];
#pragma unroll
      for (int g = 0; g < kGroup; ++g)
        job.template Terms<T, N>(batch, (start + g * stride < rows ? start + g * stride : start) * columns + column,
                                 centre, u[g], v[g]);
#pragma unroll
      for (int g = 0; g < kGroup; ++g) {
        if (start + g * stride >= rows) break;
        job.template Keep<T, N>((start + g * stride) * columns + column, u[g]);
#pragma unroll
        for (int i = 0; i < N; ++i) first.v[i] += u[g].v[i], second.v[i] += u[g].v[i] * v[g].v[i];
      }
    }
  }
  if (lane < lanes) shares[2 * lane * packs + pack] = first, shares[(2 * lane + 1) * packs + pack] = second;
  __syncthreads();
  BlockSums(sums, lanes, totals,
            [&](int i, int sum) { return reinterpret_cast<const float*>(shares)[i * sums + sum]; });
  if (gridDim.y > 1) {
    float* partials = scratch.partials + blockIdx.x * gridDim.y * sums;
    if (threadIdx.x < sums) partials[blockIdx.y * sums + threadIdx.x] = totals[threadIdx.x];
    __threadfence();
    __syncthreads();
    if (threadIdx.x == 0) last = atomicInc(&scratch.counters[blockIdx.x], gridDim.y - 1) == gridDim.y - 1;
    __syncthreads();
    if (!last) return;
    __threadfence();
    BlockSums(sums, gridDim.y, totals, [&](int i, int sum) { return __ldcg(partials + i * sums + sum); });
  }
  const int own = blockIdx.x * packs * N + threadIdx.x;
  if (threadIdx.x < packs * N && own < columns)
    job.template Use<T>(*batch, own, totals[threadIdx.x], totals[packs * N + threadIdx.x]);
}

// A job gives two terms u and v for each value, and uses each column's sums of u and of u * v.
template <typename Job>
void SumWith(const Launch& launch, int64_t rows, int columns, ColumnScratch scratch, const Job& job) {
  const Grid grid(rows, columns);
  WithPack(launch, columns, [&](auto type, auto n) {
    Start(ColumnKernel<decltype(type), n.value, Job>, launch.stream, grid.blocks, kThreads, job, launch.batch, columns,
          grid.packs, scratch);
  });
}

struct KeepsNothing {
  template <typename T, int N>
  __device__ void Keep(uint32_t, const Floats<N>&) const {}
};

struct PlainSums : KeepsNothing {
  __device__ uint32_t Rows(const DeviceBatch&) const { return rows; }
  template <typename T, int N>
  __device__ Floats<N> Centre(int) const {
    return {};
  }
  template <typename T, int N>
  __device__ void Terms(const DeviceBatch*, uint32_t index, const Floats<N>&, Floats<N>& u, Floats<N>& v) const {
    u = Load<T, N>(matrix, index);
    v = {};
  }
  template <typename T>
  __device__ void Use(const DeviceBatch&, int column, float sum, float) const {
    sums[column] = sum;
  }
  uint32_t rows;
  const void* matrix;
  float* sums;
};

struct Statistics : KeepsNothing {
  __device__ uint32_t Rows(const DeviceBatch& batch) const { return dmean != nullptr ? batch.rows * o.norm.pixels : 0; }
  template <typename T, int N>
  __device__ Floats<N> Centre(int channel) const {
    return Load<T, N>(o.x, channel);
  }
  template <typename T, int N>
  __device__ void Terms(const DeviceBatch*, uint32_t index, const Floats<N>& centre, Floats<N>& u, Floats<N>& v) const {
    u = Load<T, N>(o.x, index);
    AddTo(u, centre, -1);
    v = u;
  }
  template <typename T>
  __device__ void Use(const DeviceBatch& batch, int c, float sum, float squares) const {
    Moments moments = {mean[c], variance[c]};
    if (Rows(batch) > 0) {
      moments = MomentsOf(LoadOne<T>(o.x, c), sum, squares, Rows(batch));
      dmean[c] = MovingDelta(mean[c], moments.mean, o.norm.momentum, batch.rows * batch.gradient_scale);
      dvariance[c] = MovingDelta(variance[c], moments.variance, o.norm.momentum, batch.rows * batch.gradient_scale);
    }
    o.moments[c] = moments;
    o.maps[c] =
        NormalizingMap(moments, o.norm.epsilon, o.gamma != nullptr ? o.gamma[c] : 1, beta != nullptr ? beta[c] : 0);
  }
  NormOperands o;
  const float *beta, *mean, *variance;
  float *dmean, *dvariance;
};

struct GradientSums {
  __device__ uint32_t Rows(const DeviceBatch&) const { return o.rows * o.norm.pixels; }
  template <typename T, int N>
  __device__ Floats<N> Centre(int channel) const {
    Floats<N> means;
#pragma unroll
    for (int i = 0; i < N; ++i) means.v[i] = o.moments[channel + i].mean;
    return means;
  }
  template <typename T, int N>
  __device__ void Terms(const DeviceBatch* batch, uint32_t index, const Floats<N>& centre, Floats<N>& u,
                        Floats<N>& v) const {
    u = Load<T, N>(dy, index);
    v = Load<T, N>(o.x, index);
    PassThrough<T, N>(tail, batch, index, u);
    AddTo(v, centre, -1);
  }
  template <typename T, int N>
  __device__ void Keep(uint32_t index, const Floats<N>& finished) const {
    if (!tail.finish.DoesNothing()) Store<T, N>(dy, index, finished);
  }
  template <typename T>
  __device__ void Use(const DeviceBatch& batch, int c, float sum, float products) const {
    float scale_gradient = 0;
    o.maps[c] = GradientMap(o.moments[c], o.norm.epsilon, o.gamma != nullptr ? o.gamma[c] : 1, sum, products,
                            batch.rows * o.norm.pixels, scale_gradient);
    if (dgamma != nullptr) dgamma[c] = scale_gradient;
    if (dbeta != nullptr) dbeta[c] = sum;
  }
  NormOperands o;
  void* dy;
  Tail tail;
  float *dgamma, *dbeta;
};

}  // namespace

int64_t ColumnScratch::PartialBytes(int64_t rows, int columns) {
  const Grid grid(rows, columns);
  return int64_t{grid.blocks.x} * grid.blocks.y * grid.sums * sizeof(float);
}

int64_t ColumnScratch::CounterBytes(int columns) { return Grid(1, columns).blocks.x * sizeof(unsigned); }

void SumColumns(const Launch& launch, int64_t rows, int columns, const void* matrix, ColumnScratch scratch,
                float* sums) {
  SumWith(launch, rows, columns, scratch, PlainSums{{}, static_cast<uint32_t>(rows), matrix, sums});
}

void FindNormalizingMaps(const Launch& launch, const NormOperands& o, const float* beta, const float* mean,
                         const float* variance, float* dmean, float* dvariance) {
  SumWith(launch, dmean != nullptr ? o.rows * o.norm.pixels : 0, o.norm.channels, o.scratch,
          Statistics{{}, o, beta, mean, variance, dmean, dvariance});
}

void FindGradientMaps(const Launch& launch, const NormOperands& o, void* dy, const Tail& dy_tail, float* dgamma,
                      float* dbeta) {
  SumWith(launch, o.rows * o.norm.pixels, o.norm.channels, o.scratch, GradientSums{o, dy, dy_tail, dgamma, dbeta});
}

}  // namespace halyard::cuda
