// Convolutions with few channels, as implicit matrix products. cuDNN's tiles are too wide for these: on the CIFAR
// ResNets' layers it is no faster, and cannot fuse the sums and element-wise work that follow.
#include <algorithm>

#include "nn/backend/cuda/tensor_cores.cuh"

namespace halyard::cuda {
namespace {

// Along one axis, tap k of result position p reads the source at (p * step + start + k * direction) / 2^halvings,
// if that is a whole number. This covers both a convolution and its input's gradient.
struct Axis {
  static Axis Forward(const Slide& s) { return {s.out, s.in, s.size, s.stride, -s.pad_before, 1, 0}; }
  static Axis Backward(const Slide& s) { return {s.in, s.out, s.size, 1, s.pad_before, -1, s.stride - 1}; }

  __device__ bool Holds(int position) const {
    return (position & halvings) == 0 && static_cast<unsigned>(position >> halvings) < sources;
  }

  int results, sources, taps, step, start, direction, halvings;
};

struct Gather {
  __host__ __device__ int chunks() const { return y.taps * x.taps * pixel_chunks; }

  // For one chunk of a kernel's row: the tap's offsets, and the chunk within the source's pixel.
  __device__ short4 Tap(int chunk) const {
    const int tap = chunk / pixel_chunks;
    return make_short4(tap / x.taps * y.direction, tap % x.taps * x.direction, chunk % pixel_chunks, chunk < chunks());
  }

  __device__ Chunk Read(int example, int row, int column, short4 tap) const {
    const int at_y = row * y.step + y.start + tap.x, at_x = column * x.step + x.start + tap.y;
    const int pixel = (example * y.sources + (at_y >> y.halvings)) * x.sources + (at_x >> x.halvings);
    return LoadChunk(source, pixel * pixel_chunks + tap.z,
                     tap.w != 0 && example < examples && y.Holds(at_y) && x.Holds(at_x));
  }

  Axis y, x;
  int examples, pixel_chunks;
  const void* source;
};

struct Position {
  Position() = default;
  __device__ Position(const Gather& g, uint32_t pixel)
      : column(pixel % g.x.results),
        row(pixel / g.x.results % g.y.results),
        example(pixel / g.x.results / g.y.results) {}

  __device__ void Advance(const Gather& g) {
    if (++column < g.x.results) return;
    column = 0;
    if (++row == g.y.results) row = 0, ++example;
  }

  int column, row, example;
};

constexpr int kWarps = 4;
// Tiles of 16 pixels for each warp. More would load the kernel less often, but measure slower: the card then has
// too few warps to hide its loads.
constexpr int kTiles = 1;

// A warp computes 16 * kTiles pixels of 8 * N channels. Columns are dealt out so that a thread's channels lie together.
template <typename T, int N>
__global__ void __launch_bounds__(32 * kWarps)
    ConvolveKernel(Gather gather, const void* kernel, int channels, const DeviceBatch* batch, Tail tail,
                   ChannelSums wanted, void* out) {
  constexpr int kOwn = 2 * N;
  __shared__ short4 taps[kMostKernelChunks + 4];
  __shared__ float shares[kWarps][2][8 * N];
  const FragmentPlace place;
  const int chunks = gather.chunks(), warp = threadIdx.x / 32;
  for (int chunk = threadIdx.x; chunk < chunks + 4; chunk += 32 * kWarps) taps[chunk] = gather.Tap(chunk);
  const uint32_t first_pixel = (blockIdx.x * kWarps + warp) * 16 * kTiles + place.group;
  Position positions[2 * kTiles];
#pragma unroll
  for (int i = 0; i < 2 * kTiles; ++i) positions[i] = Position(gather, first_pixel + 8 * i);
  const int kernel_row = blockIdx.y * 8 * N + place.group / 2 * kOwn + place.group % 2;
  __syncthreads();
  AwaitInputs();

  float sums[kTiles][N][4] = {};
#pragma unroll 3
  for (int first = 0; first < chunks; first += 4) {
    const int chunk = first + place.member;
    const short4 tap = taps[chunk];
    Chunk pixels[2 * kTiles];
#pragma unroll
    for (int i = 0; i < 2 * kTiles; ++i) {
      pixels[i] = gather.Read(positions[i].example, positions[i].row, positions[i].column, tap);
    }
#pragma unroll
    for (int n = 0; n < N; ++n) {
      const Chunk weights = LoadChunk(kernel, (kernel_row + 2 * n) * chunks + chunk, tap.w != 0);
#pragma unroll
      for (int m = 0; m < kTiles; ++m) MultiplyChunks<T>(sums[m][n], pixels[2 * m], pixels[2 * m + 1], weights);
    }
  }

  const int channel = blockIdx.y * 8 * N + place.member * kOwn;
  Floats<kOwn> results[2 * kTiles], plain = {}, products = {};
  const Floats<kOwn> centre = wanted.totals != nullptr ? CentreOf<T, kOwn>(wanted, channel) : Floats<kOwn>{};
#pragma unroll
  for (int i = 0; i < 2 * kTiles; ++i) {
    // Pixels past the end repeat the first one's loads, so that no branch keeps the loads from going out together.
    const uint32_t index =
        positions[i].example < gather.examples ? (first_pixel + 8 * i) * channels + channel : channel;
#pragma unroll
    for (int c = 0; c < kOwn; ++c) results[i].v[c] = sums[i / 2][c / 2][i % 2 * 2 + c % 2];
    PassThrough<T, kOwn>(tail, batch, index, results[i]);
    if (wanted.totals != nullptr) {
      AddTerms<T, kOwn>(wanted, index, results[i], centre, positions[i].example < batch->rows, plain, products);
    }
  }
#pragma unroll
  for (int i = 0; i < 2 * kTiles; ++i) {
    if (positions[i].example < gather.examples) {
      Store<T, kOwn>(out, (first_pixel + 8 * i) * channels + channel, results[i]);
    }
  }
  if (wanted.totals == nullptr) return;
#pragma unroll
  for (int c = 0; c < kOwn; ++c) {
    for (int offset = 4; offset < 32; offset *= 2) {
      plain.v[c] += __shfl_xor_sync(~0U, plain.v[c], offset);
      products.v[c] += __shfl_xor_sync(~0U, products.v[c], offset);
    }
    if (place.group == 0) {
      shares[warp][0][place.member * kOwn + c] = plain.v[c], shares[warp][1][place.member * kOwn + c] = products.v[c];
    }
  }
  __syncthreads();
  if (threadIdx.x >= 16 * N) return;
  float total = 0;
  for (int each = 0; each < kWarps; ++each) total += shares[each][threadIdx.x % 2][threadIdx.x / 2];
  AddToTotal(wanted, channels, blockIdx.x, blockIdx.y * 8 * N + threadIdx.x / 2, threadIdx.x % 2, total);
}

void Convolve(const Launch& launch, const Gather& gather, const void* kernel, int channels, const Tail& tail,
              const ChannelSums& sums, void* out) {
  const bool wide = channels % 32 == 0;
  const dim3 blocks(DivideUp<uint32_t>(tail.size / channels, 16 * kTiles * kWarps), channels / (wide ? 32 : 16));
  WithType(launch, [&](auto type) {
    Start(wide ? ConvolveKernel<decltype(type), 4> : ConvolveKernel<decltype(type), 2>, launch.stream, blocks,
          32 * kWarps, gather, kernel, channels, launch.batch, tail, sums, out);
  });
}

// One register of a fragment whose inner dimension is pixels: value `i` of each of a group of pixels.
template <typename T, typename Pixel>
__device__ __forceinline__ uint32_t AcrossPixels(const Pixel* pixels, int i) {
  if constexpr (std::is_same_v<T, float>) {
    return pixels[0].v[i];
  } else {
    return __byte_perm(pixels[0].v[i / 2], pixels[1].v[i / 2], i % 2 == 0 ? 0x5410 : 0x7632);
  }
}

// A block sums its share of the pixels for 8 chunks of the kernel's rows and 8 * N channels. The chunk after the
// last starts with a one, which makes its first row the bias's gradient.
template <typename T, int N>
__global__ void __launch_bounds__(32 * kWarps)
    KernelGradientKernel(Gather gather, const void* dy, int channels, float* partials) {
  constexpr int kValues = kChunkValues<T>, kPixels = 8 / sizeof(T);
  constexpr uint32_t kOnes = std::is_same_v<T, float> ? 0x3f800000 : 0x3f803f80;
  using Row = Pack<uint32_t, N * sizeof(T) / 4>;
  __shared__ float shares[kWarps][8 * kValues][8 * N + 1];
  const FragmentPlace place;
  const int chunk = blockIdx.y * 8 + place.group, warp = threadIdx.x / 32;
  const short4 tap = gather.Tap(chunk);
  const uint32_t pixel_count = gather.examples * gather.y.results * gather.x.results;
  AwaitInputs();

  float sums[kValues / 2][N][4] = {};
#pragma unroll 2
  for (uint32_t step = (blockIdx.x * kWarps + warp) * 4 * kPixels; step < pixel_count;
       step += gridDim.x * kWarps * 4 * kPixels) {
    const uint32_t first = step + place.member * kPixels;
    Position at(gather, first);
    Pack<uint32_t, 4> x[kPixels];
    Row gradient[kPixels];
#pragma unroll
    for (int p = 0; p < kPixels; ++p, at.Advance(gather)) {
      const Chunk read = gather.Read(at.example, at.row, at.column, tap);
      x[p] = {{read.x, read.y, read.z, read.w}};
      if (chunk == gather.chunks()) x[p].v[0] = kOnes;
      const T* row = static_cast<const T*>(dy) + size_t{first + p} * channels + (blockIdx.z * 8 + place.group) * N;
      gradient[p] = first + p < pixel_count ? *reinterpret_cast<const Row*>(row) : Row{};
    }
#pragma unroll
    for (int m = 0; m < kValues / 2; ++m) {
#pragma unroll
      for (int n = 0; n < N; ++n) {
        MultiplyAdd<T>(sums[m][n], AcrossPixels<T>(x, 2 * m), AcrossPixels<T>(x, 2 * m + 1),
                       AcrossPixels<T>(x + kPixels / 2, 2 * m), AcrossPixels<T>(x + kPixels / 2, 2 * m + 1),
                       AcrossPixels<T>(gradient, n), AcrossPixels<T>(gradient + kPixels / 2, n));
      }
    }
  }
#pragma unroll
  for (int m = 0; m < kValues / 2; ++m) {
#pragma unroll
    for (int n = 0; n < N; ++n) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        shares[warp][place.group * kValues + 2 * m + i / 2][(2 * place.member + i % 2) * N + n] = sums[m][n][i];
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < 8 * kValues * 8 * N; i += 32 * kWarps) {
    const int row = i / (8 * N), column = i % (8 * N);
    float total = 0;
    for (int each = 0; each < kWarps; ++each) total += shares[each][row][column];
    partials[((blockIdx.x * gridDim.y + blockIdx.y) * 8 * kValues + row) * channels + blockIdx.z * 8 * N + column] =
        total;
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

int ChunkValues(bool bfloat16) { return bfloat16 ? kChunkValues<__nv_bfloat16> : kChunkValues<float>; }

Gather ForwardGather(bool bfloat16, int rows, const Window& w, const void* x) {
  return {Axis::Forward(w.y), Axis::Forward(w.x), rows, w.in_channels / ChunkValues(bfloat16), x};
}

// Shares of the pixels, groups of chunks, and groups of channels.
dim3 GradientBlocks(bool bfloat16, int rows, const Window& w) {
  constexpr int kBlocksToFillCard = 512;
  constexpr int kLeastPixels = 256;
  const int groups = ForwardGather(bfloat16, rows, w, nullptr).chunks() / 8 + 1;
  const int widths = w.out_channels / (w.out_channels % 32 == 0 ? 32 : 16);
  return dim3(std::max(1, std::min(kBlocksToFillCard / (groups * widths), rows * w.y.out * w.x.out / kLeastPixels)),
              groups, widths);
}

}  // namespace

void Convolve(const Launch& launch, int rows, const Window& w, const void* x, const void* kernel, const Tail& tail,
              const ChannelSums& sums, void* y) {
  Convolve(launch, ForwardGather(launch.bfloat16, rows, w, x), kernel, w.out_channels, tail, sums, y);
}

void ConvolveBack(const Launch& launch, int rows, const Window& w, const void* dy, const void* kernel, const Tail& tail,
                  const ChannelSums& sums, void* dx) {
  const Gather gather = {Axis::Backward(w.y), Axis::Backward(w.x), rows, w.out_channels / ChunkValues(launch.bfloat16),
                         dy};
  Convolve(launch, gather, kernel, w.in_channels, tail, sums, dx);
}

int64_t KernelGradientScratchBytes(bool bfloat16, int rows, const Window& w) {
  const dim3 blocks = GradientBlocks(bfloat16, rows, w);
  return int64_t{blocks.x} * blocks.y * 8 * ChunkValues(bfloat16) * w.out_channels * sizeof(float);
}

void KernelGradient(const Launch& launch, int rows, const Window& w, const void* x, const void* dy, float* scratch,
                    const KernelForms& dkernel, float* dbias) {
  const dim3 blocks = GradientBlocks(launch.bfloat16, rows, w);
  WithType(launch, [&](auto type) {
    Start(w.out_channels % 32 == 0 ? KernelGradientKernel<decltype(type), 4> : KernelGradientKernel<decltype(type), 2>,
          launch.stream, blocks, 32 * kWarps, ForwardGather(launch.bfloat16, rows, w, x), dy, w.out_channels, scratch);
  });
  const int share_size = blocks.y * 8 * ChunkValues(launch.bfloat16) * w.out_channels;
  Start(GatherGradientKernel, launch.stream, DivideUp((dkernel.taps * dkernel.padded_in + 1) * w.out_channels, 32),
        kThreads, scratch, blocks.x, share_size, dkernel, dbias);
}

}  // namespace halyard::cuda
