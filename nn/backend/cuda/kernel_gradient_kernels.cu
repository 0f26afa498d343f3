// The gradient of a narrow convolution's kernel: a matrix with a row for each tap and input channel, and a column for
// each output channel. Blocks sum it over their shares of the tiles, and a second launch adds up the shares.
#include <optional>

#include "nn/backend/cuda/image_tiles.cuh"

namespace halyard::cuda {
namespace {

constexpr int kMostWarps = 8;
// A warp sums this many fragments of 16 rows, which divides the rows of a 3 x 3 kernel.
constexpr int kFragments = 3;
constexpr int kWarpRows = 16 * kFragments;

// Shared memory holds two stages, each a patch of x and a tile of dy, and then each pixel's offset.
struct Plan {
  __host__ __device__ int depth() const { return RoundUp(tiling.pixels, 16); }
  __host__ __device__ int64_t stage_chunks() const { return tiling.patch_chunks() + depth() * PitchFor(width_chunks); }
  int64_t shared_bytes() const { return 2 * stage_chunks() * sizeof(Chunk) + depth() * sizeof(int); }

  int warps() const { return EvenPart(DivideUp(rows, kWarpRows), kMostWarps); }

  // Shares of the tiles, groups of rows, and groups of columns.
  dim3 blocks() const {
    // Every share is written and read once more, so each should cover several tiles.
    constexpr int kLeastTiles = 4, kBlocksToFillCard = 512;
    const int down = DivideUp(rows, warps() * kWarpRows), across = channels / width;
    return dim3(std::max(1, std::min(tiling.count / kLeastTiles, kBlocksToFillCard / (down * across))), down, across);
  }

  Tiling tiling;
  // A last row more, whose x is all ones, is the bias's gradient.
  int rows;
  // Of dy, in all and in one block.
  int channels, width, width_chunks;
};

std::optional<Plan> PlanFor(bool bfloat16, int rows, const Window& w, bool bias) {
  const int width = w.out_channels % 32 == 0 ? 32 : 16;
  for (int pixels = 128; pixels >= 32; pixels /= 2) {
    const Plan plan = {.tiling = ForwardTiling(bfloat16, rows, w, pixels),
                       .rows = w.y.size * w.x.size * w.in_channels + bias,
                       .channels = w.out_channels,
                       .width = width,
                       .width_chunks = width * ValueBytes(bfloat16) / static_cast<int>(sizeof(Chunk))};
    if (plan.shared_bytes() <= kMostSharedBytes) return plan;
  }
  return std::nullopt;
}

// Reads 16 values of each of kPixels pixels from shared memory, as fragments whose inner dimension is the pixels. A
// thread gives `address` for each pair of one of its kParts pixels and one of its kParts values.
template <typename T>
struct AcrossPixels {
  static constexpr bool kFloat = std::is_same_v<T, float>;
  static constexpr int kPixels = kFloat ? 8 : 16, kParts = kFloat ? 2 : 1;

  static __device__ int PixelOf(int part) {
    return kFloat ? FragmentPlace().member + 4 * part : threadIdx.x % 8 + threadIdx.x / 16 % 2 * 8;
  }
  static __device__ int ValueOf(int part) {
    return kFloat ? FragmentPlace().group + 8 * part : threadIdx.x / 8 % 2 * 8;
  }

  template <typename Address>
  static __device__ uint4 Load(const Address& address) {
    if constexpr (kFloat) {
      return {LoadShared(address(0, 0)), LoadShared(address(0, 1)), LoadShared(address(1, 0)),
              LoadShared(address(1, 1))};
    } else {
      return LoadFragments</*kTransposed=*/true>(address(0, 0));
    }
  }
};

template <typename T, int N>
__global__ void __launch_bounds__(32 * kMostWarps)
    ShareKernel(const __grid_constant__ Plan plan, int warps, const void* x, const void* dy, float* shares) {
  using Across = AcrossPixels<T>;
  constexpr int kValues = kChunkValues<T>, kWidthChunks = 8 * N / kValues, kPitch = PitchFor(kWidthChunks);
  Chunk* stages = SharedChunks();
  __shared__ Pack<T, kValues> ones;
  const Tiling& tiling = plan.tiling;
  const int stage_chunks = plan.stage_chunks(), patch_chunks = tiling.patch_chunks();
  int* offsets = reinterpret_cast<int*>(stages + 2 * stage_chunks);
  for (int pixel = threadIdx.x; pixel < plan.depth(); pixel += blockDim.x) offsets[pixel] = tiling.PixelOffset(pixel);
  if (threadIdx.x < kValues) ones.v[threadIdx.x] = static_cast<T>(1.0F);

  // A row's address is its pixel's times `moves`, plus `taps`.
  const int first_row = (blockIdx.y * warps + threadIdx.x / 32) * kWarpRows;
  const bool works = threadIdx.x / 32 < warps && first_row < plan.rows;
  uint32_t moves[kFragments][Across::kParts], taps[kFragments][Across::kParts];
#pragma unroll
  for (int i = 0; i < kFragments * Across::kParts; ++i) {
    const int m = i / Across::kParts, part = i % Across::kParts, row = first_row + 16 * m + Across::ValueOf(part);
    moves[m][part] = row / kValues < tiling.kernel_chunks;
    taps[m][part] = moves[m][part] ? tiling.TapOffset(row / kValues) + row % kValues * sizeof(T) : SharedAddress(&ones);
  }

  const auto copy = [&](int tile, Chunk* stage) {
    if (tile >= tiling.count) return;
    const Pixel corner = tiling.CornerOf(tile);
    tiling.CopyPatch(corner, x, stage);
    for (int i = threadIdx.x; i < plan.depth() * kWidthChunks; i += blockDim.x) {
      const int pixel = tiling.InResult(corner, i / kWidthChunks), chunk = i % kWidthChunks;
      CopyChunk(stage + patch_chunks + i / kWidthChunks * kPitch + chunk, dy,
                pixel * (plan.channels / kValues) + blockIdx.z * kWidthChunks + chunk, pixel >= 0);
    }
  };
  AwaitInputs();
  copy(blockIdx.x, stages);

  float sums[kFragments][N][4] = {};
  for (int tile = blockIdx.x, turn = 0; tile < tiling.count; tile += gridDim.x, turn ^= 1) {
    AwaitCopies();
    __syncthreads();
    copy(tile + gridDim.x, stages + (turn ^ 1) * stage_chunks);
    if (!works) continue;
    const uint32_t patch = SharedAddress(stages + turn * stage_chunks), slopes = patch + patch_chunks * sizeof(Chunk);
#pragma unroll 2
    for (int first = 0; first < plan.depth(); first += Across::kPixels) {
      uint32_t pixels[Across::kParts];
#pragma unroll
      for (int part = 0; part < Across::kParts; ++part) pixels[part] = patch + offsets[first + Across::PixelOf(part)];
      uint4 a[kFragments];
#pragma unroll
      for (int m = 0; m < kFragments; ++m) {
        a[m] = Across::Load([&](int pixel, int value) { return pixels[pixel] * moves[m][value] + taps[m][value]; });
      }
#pragma unroll
      for (int n = 0; n < N; n += 2) {
        const uint4 b = Across::Load([&](int pixel, int value) -> uint32_t {
          return slopes + (first + Across::PixelOf(pixel)) * kPitch * sizeof(Chunk) +
                 (8 * n + Across::ValueOf(value)) * sizeof(T);
        });
#pragma unroll
        for (int m = 0; m < kFragments; ++m) {
          MultiplyAdd<T>(sums[m][n], a[m].x, a[m].y, a[m].z, a[m].w, b.x, b.z);
          MultiplyAdd<T>(sums[m][n + 1], a[m].x, a[m].y, a[m].z, a[m].w, b.y, b.w);
        }
      }
    }
  }

  const FragmentPlace place;
#pragma unroll
  for (int i = 0; i < 2 * kFragments; ++i) {
    const int row = first_row + 8 * i + place.group;
    if (!works || row >= plan.rows) return;
    float* own = shares + (blockIdx.x * plan.rows + row) * plan.channels + blockIdx.z * 8 * N + 2 * place.member;
#pragma unroll
    for (int n = 0; n < N; ++n) Store<float, 2>(own, 8 * n, {sums[i / 2][n][i % 2 * 2], sums[i / 2][n][i % 2 * 2 + 1]});
  }
}

// Adds up the blocks' shares, and leaves out the rows of padded channels.
__global__ void GatherGradientKernel(const float* partials, int shares, int share_size, KernelForms k, float* dbias) {
  constexpr int kParts = kThreads / 32;
  __shared__ float sums[kParts][32];
  AwaitInputs();
  const int i = blockIdx.x * 32 + threadIdx.x % 32, row = i / k.out;
  float sum = 0;
#pragma unroll 8
  for (int share = threadIdx.x / 32; share < shares && i < share_size; share += kParts) {
    sum += partials[share * share_size + i];
  }
  sums[threadIdx.x / 32][threadIdx.x % 32] = sum;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  for (int part = 1; part < kParts; ++part) sum += sums[part][threadIdx.x];
  const int tap = row / k.padded_in, in = row % k.padded_in;
  if (tap < k.taps && in < k.in) k.keras[(tap * k.in + in) * k.out + i % k.out] = sum;
  if (tap == k.taps && in == 0 && dbias != nullptr) dbias[i % k.out] = sum;
}

}  // namespace

bool CanFindKernelGradient(bool bfloat16, int rows, const Window& w) {
  return w.in_channels % 8 == 0 && w.out_channels % 16 == 0 && PlanFor(bfloat16, rows, w, false);
}

int64_t KernelGradientScratchBytes(bool bfloat16, int rows, const Window& w, bool bias) {
  const Plan plan = *PlanFor(bfloat16, rows, w, bias);
  return int64_t{plan.blocks().x} * plan.rows * plan.channels * sizeof(float);
}

void KernelGradient(const Launch& launch, int rows, const Window& w, const void* x, const void* dy, float* scratch,
                    const KernelForms& dkernel, float* dbias) {
  // Warps beyond those that sum only copy.
  constexpr int kLeastWarps = 4;
  const Plan plan = *PlanFor(launch.bfloat16, rows, w, dbias != nullptr);
  const Block block = {32 * std::max(plan.warps(), kLeastWarps), static_cast<int>(plan.shared_bytes())};
  WithType(launch, [&](auto type) {
    Start(plan.width == 32 ? ShareKernel<decltype(type), 4> : ShareKernel<decltype(type), 2>, launch.stream,
          plan.blocks(), block, plan, plan.warps(), x, dy, scratch);
  });
  const int share_size = plan.rows * plan.channels;
  Start(GatherGradientKernel, launch.stream, DivideUp(share_size, 32), kThreads, scratch, plan.blocks().x, share_size,
        dkernel, dbias);
}

}  // namespace halyard::cuda
