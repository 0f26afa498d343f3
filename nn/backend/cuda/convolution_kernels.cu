// Convolutions with few channels, as implicit matrix products. cuDNN's tiles are too wide for these, and it cannot
// fuse the sums and element-wise work that follow.
#include <optional>

#include "nn/backend/cuda/channel_sums.cuh"
#include "nn/backend/cuda/image_tiles.cuh"
#include "nn/backend/cuda/tails.cuh"

namespace halyard::cuda {
namespace {

constexpr int kMostWarps = 8;
// A warp computes this many fragments of 16 pixels.
constexpr int kFragments = 2;
constexpr int kWarpPixels = 16 * kFragments;

// A block's shared memory holds its rows of the kernel, the patches, and the offset of each chunk of a row.
struct Plan {
  // One product takes two chunks.
  __host__ __device__ int depth() const { return (tiling.kernel_chunks + 1) & ~1; }
  __host__ __device__ int kernel_pitch() const { return PitchFor(depth()); }
  int64_t shared_bytes() const {
    return (int64_t{width} * kernel_pitch() + patches * tiling.patch_chunks()) * sizeof(Chunk) + depth() * sizeof(int);
  }

  Tiling tiling;
  // Of the result, in all and in one block.
  int channels, width;
  // Among which the tiles are dealt out. If that leaves each several, it copies the next while it computes one.
  int blocks, patches;
};

std::optional<Plan> PlanFor(bool bfloat16, int rows, const Window& w, bool back) {
  const int channels = back ? w.in_channels : w.out_channels;
  const int64_t all_pixels = int64_t{rows} * (back ? w.y.in * w.x.in : w.y.out * w.x.out);
  // Larger tiles copy less twice, but small layers would have too few of them.
  const int most_pixels = kWarpPixels * (all_pixels >= 1 << 16 ? kMostWarps : kMostWarps / 2);
  // Two for each of an H100's multiprocessors.
  constexpr int kBlocksToFillCard = 264;
  for (int pixels = most_pixels; pixels >= 2 * kWarpPixels; pixels /= 2) {
    const Tiling tiling = (back ? BackwardTiling : ForwardTiling)(bfloat16, rows, w, pixels);
    for (const int width : {32, 16}) {
      if (channels % width != 0) continue;
      const int blocks = EvenPart(tiling.count, DivideUp(kBlocksToFillCard, channels / width));
      const Plan plan = {tiling, channels, width, blocks, blocks < tiling.count ? 2 : 1};
      if (plan.shared_bytes() <= kMostSharedBytes) return plan;
    }
  }
  return std::nullopt;
}

// Rows are dealt out so that the 2 * N channels that a thread computes lie together.
template <int N>
__device__ __forceinline__ void CopyKernelRows(const Plan& plan, const void* kernel, Chunk* rows) {
  const int chunks = plan.tiling.kernel_chunks;
#pragma unroll 1
  for (int row = threadIdx.x / 8; row < 8 * N; row += blockDim.x / 8) {
    const int channel = blockIdx.y * 8 * N + row % 8 / 2 * 2 * N + row / 8 * 2 + row % 2;
#pragma unroll 1
    for (int chunk = threadIdx.x % 8; chunk < plan.depth(); chunk += 8) {
      CopyChunk(rows + row * plan.kernel_pitch() + chunk, kernel, channel * chunks + chunk, chunk < chunks);
    }
  }
}

template <typename T, int N>
__device__ __forceinline__ void MultiplyPatch(const Plan& plan, const Chunk* rows, const Chunk* patch, const int* taps,
                                              float (&sums)[kFragments][N][4]) {
  const int lane = threadIdx.x % 32;
  const uint32_t weights = SharedAddress(rows + (lane / 16 * 8 + lane % 8) * plan.kernel_pitch() + lane / 8 % 2);
  uint32_t pixels[kFragments];
#pragma unroll
  for (int m = 0; m < kFragments; ++m) {
    pixels[m] = SharedAddress(patch) + plan.tiling.PixelOffset(threadIdx.x / 32 * kWarpPixels + 16 * m + lane % 16);
  }
#pragma unroll 3
  for (int chunk = 0; chunk < plan.depth(); chunk += 2) {
    const int tap = taps[chunk + lane / 16];
    uint4 a[kFragments];
#pragma unroll
    for (int m = 0; m < kFragments; ++m) a[m] = LoadFragments(pixels[m] + tap);
#pragma unroll
    for (int n = 0; n < N; n += 2) {
      const uint4 b = LoadFragments(weights + (8 * n * plan.kernel_pitch() + chunk) * sizeof(Chunk));
#pragma unroll
      for (int m = 0; m < kFragments; ++m) {
        MultiplyAdd<T>(sums[m][n], a[m].x, a[m].y, a[m].z, a[m].w, b.x, b.y);
        MultiplyAdd<T>(sums[m][n + 1], a[m].x, a[m].y, a[m].z, a[m].w, b.z, b.w);
      }
    }
  }
}

// Adds the block's sums to the totals. Each thread brings those of its own channels.
template <int kOwn>
__device__ __forceinline__ void AddBlockSums(const ChannelSums& wanted, int channels, Floats<kOwn> plain,
                                             Floats<kOwn> products) {
  __shared__ float2 shares[kMostWarps][4 * kOwn];
  const FragmentPlace place;
#pragma unroll
  for (int c = 0; c < kOwn; ++c) {
    for (int offset = 4; offset < 32; offset *= 2) {
      plain.v[c] += __shfl_xor_sync(~0U, plain.v[c], offset);
      products.v[c] += __shfl_xor_sync(~0U, products.v[c], offset);
    }
    if (place.group == 0) shares[threadIdx.x / 32][place.member * kOwn + c] = {plain.v[c], products.v[c]};
  }
  __syncthreads();
#pragma unroll 1
  for (int sum = threadIdx.x; sum < 8 * kOwn; sum += blockDim.x) {
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < kMostWarps; ++warp) {
      if (warp < blockDim.x / 32) total += reinterpret_cast<const float*>(shares[warp])[sum];
    }
    AddToTotal(wanted, channels, blockIdx.x, blockIdx.y * 4 * kOwn + sum / 2, sum % 2, total);
  }
}

// A block computes 8 * N channels of its tiles.
template <typename T, int N, TailKind kKind>
__global__ void __launch_bounds__(32 * kMostWarps, sizeof(T) * N <= 8 ? 2 : 1)
    ConvolveKernel(const __grid_constant__ Plan plan, const void* source, const void* kernel, const DeviceBatch* batch,
                   Tail given, ChannelSums wanted, void* out) {
  constexpr int kOwn = 2 * N, kRows = 2 * kFragments;
  Chunk* rows = SharedChunks();
  Tail tail = Known<kKind>(given);
  if (kKind == TailKind::kEmpty) wanted = {wanted.totals};
  const Tiling& tiling = plan.tiling;
  const int patch_chunks = tiling.patch_chunks();
  Chunk* patches = rows + 8 * N * plan.kernel_pitch();
  int* taps = reinterpret_cast<int*>(patches + plan.patches * patch_chunks);
  // The kernel was prepared before the step's inputs were loaded.
  CopyKernelRows<N>(plan, kernel, rows);
#pragma unroll 1
  for (int chunk = threadIdx.x; chunk < plan.depth(); chunk += blockDim.x) taps[chunk] = tiling.TapOffset(chunk);
  const FragmentPlace place;
  const int channel = blockIdx.y * 8 * N + place.member * kOwn;
  Pixel corner = tiling.CornerOf(blockIdx.x);
  AwaitInputs();

  tiling.CopyPatch(corner, source, patches);
  const Floats<kOwn> centre = CentreOf<T, kOwn>(wanted, channel);
  const Floats<kOwn> bias = tail.bias != nullptr ? Load<float, kOwn>(tail.bias, channel) : Floats<kOwn>{};
  tail.bias = nullptr;
  const int filled = batch->rows * tiling.y.results * tiling.x.results;
  Floats<kOwn> plain = {}, products = {};
#pragma unroll 1
  for (int tile = blockIdx.x, turn = 0; tile < tiling.count; tile += gridDim.x, turn ^= 1) {
    int pixels[kRows];
    TailOperands<T, kOwn> operands[kRows];
    Fetched<T, kOwn> factors[kRows];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      pixels[i] = tiling.InResult(corner, threadIdx.x / 32 * kWarpPixels + 8 * i + place.group);
      const uint32_t index = max(pixels[i], 0) * plan.channels + channel;
      operands[i] = {tail, index}, factors[i] = FetchFactor<T, kOwn>(wanted, index);
    }
    AwaitCopies();
    __syncthreads();
    if (tile + gridDim.x < tiling.count) {
      corner = tiling.CornerOf(tile + gridDim.x);
      tiling.CopyPatch(corner, source, patches + (turn ^ 1) * patch_chunks);
    }

    float sums[kFragments][N][4];
#pragma unroll
    for (int i = 0; i < kRows * kOwn; ++i)
      sums[i / kOwn / 2][i % kOwn / 2][i / kOwn % 2 * 2 + i % 2] = bias.v[i % kOwn];
    MultiplyPatch<T>(plan, rows, patches + turn * patch_chunks, taps, sums);
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (pixels[i] < 0) continue;
      Floats<kOwn> results;
#pragma unroll
      for (int c = 0; c < kOwn; ++c) results.v[c] = sums[i / 2][c / 2][i % 2 * 2 + c % 2];
      PassThrough(tail, batch, operands[i], results);
      Store<T, kOwn>(out, operands[i].index, results);
      if (wanted.totals != nullptr && pixels[i] < filled) {
        AddTerms(wanted, factors[i], results, centre, plain, products);
      }
    }
  }
  if (wanted.totals != nullptr) AddBlockSums(wanted, plan.channels, plain, products);
}

void Convolve(const Launch& launch, const Plan& plan, const void* source, const void* kernel, const Tail& tail,
              const ChannelSums& sums, void* out) {
  const Block block = {32 * DivideUp(plan.tiling.pixels, kWarpPixels), static_cast<int>(plan.shared_bytes())};
  WithType(launch, [&](auto type) {
    WithKind(tail, /*may_be_empty=*/sums.x == nullptr, [&](auto kind) {
      using T = decltype(type);
      Start(plan.width == 32 ? ConvolveKernel<T, 4, kind.value> : ConvolveKernel<T, 2, kind.value>, launch.stream,
            dim3(plan.blocks, plan.channels / plan.width), block, plan, source, kernel, launch.batch, tail, sums, out);
    });
  });
}

}  // namespace

bool CanConvolve(bool bfloat16, int rows, const Window& w) {
  return w.in_channels % 8 == 0 && PlanFor(bfloat16, rows, w, false);
}

bool CanConvolveBack(bool bfloat16, int rows, const Window& w) {
  return w.out_channels % 8 == 0 && std::max(w.y.stride, w.x.stride) <= 2 && PlanFor(bfloat16, rows, w, true);
}

void Convolve(const Launch& launch, int rows, const Window& w, const void* x, const void* kernel, const Tail& tail,
              const ChannelSums& sums, void* y) {
  Convolve(launch, *PlanFor(launch.bfloat16, rows, w, false), x, kernel, tail, sums, y);
}

void ConvolveBack(const Launch& launch, int rows, const Window& w, const void* dy, const void* kernel, const Tail& tail,
                  const ChannelSums& sums, void* dx) {
  Convolve(launch, *PlanFor(launch.bfloat16, rows, w, true), dy, kernel, tail, sums, dx);
}

}  // namespace halyard::cuda
