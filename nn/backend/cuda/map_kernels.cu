// Kernels in which each thread computes one pack of the result and passes it through the tail.
#include "nn/backend/cuda/tails.cuh"

namespace halyard::cuda {
namespace {

template <typename T, int N, typename Source>
__global__ void MapKernel(Source source, const DeviceBatch* batch, Tail tail, void* out) {
  AwaitInputs();
  const uint32_t index = (blockIdx.x * kThreads + threadIdx.x) * N;
  if (index >= tail.size) return;
  const TailOperands<T, N> operands(tail, index);
  Floats<N> values = source.template At<T, N>(*batch, tail.width, index);
  PassThrough(tail, batch, operands, values);
  Store<T, N>(out, index, values);
}

// A pack never crosses a multiple of `run`.
template <typename Source>
void Map(const Launch& launch, uint32_t run, const Source& source, const Tail& tail, void* out) {
  WithPack(launch, run | tail.bias_width, [&](auto type, auto n) {
    Start(MapKernel<decltype(type), n.value, Source>, launch.stream, DivideUp<uint32_t>(tail.size / n.value, kThreads),
          kThreads, source, launch.batch, tail, out);
  });
}

template <typename T>
__global__ void OutputKernel(const DeviceBatch* batch, int64_t count, const void* x) {
  AwaitInputs();
  if (const int64_t at = int64_t{blockIdx.x} * kThreads + threadIdx.x; at < count)
    batch->outputs[at] = LoadOne<T>(x, at);
}

struct Copy {
  template <typename T, int N>
  __device__ Floats<N> At(const DeviceBatch&, uint32_t, uint32_t index) const {
    return Load<T, N>(x, index);
  }
  const void* x;
};

struct Features {
  template <typename T, int N>
  __device__ Floats<N> At(const DeviceBatch& batch, uint32_t width, uint32_t index) const {
    if (index / width >= batch.rows) return {};
    const void* row =
        static_cast<const uint8_t*>(batch.features) + batch.examples[index / width] * batch.row_bytes + input.offset;
    if (input.type == ElementType::kUint8) return Load<uint8_t, N>(row, index % width);
    return input.type == ElementType::kInt32 ? Load<int32_t, N>(row, index % width)
                                             : Load<float, N>(row, index % width);
  }
  InputPlace input;
};

struct Shift {
  template <typename T, int N>
  __device__ Floats<N> At(const DeviceBatch&, uint32_t, uint32_t index) const {
    const uint32_t pixel = index / shift.out_channels;
    Floats<N> values;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int channel = static_cast<int>(index % shift.out_channels) + i - shift.shift;
      values.v[i] =
          channel >= 0 && channel < shift.in_channels ? LoadOne<T>(x, pixel * shift.in_channels + channel) : 0;
    }
    return values;
  }
  op::ShiftChannels shift;
  const void* x;
};

struct Pixel {
  __device__ Pixel(uint32_t index, uint32_t height, uint32_t width, uint32_t channels)
      : channel(index % channels),
        x(index / channels % width),
        y(index / channels / width % height),
        example(index / channels / width / height) {}
  int channel, x, y, example;
};

// Positions [first, end) along one axis.
struct Extent {
  // Of the image, inside one window.
  static __device__ Extent Covered(const Slide& s, int out) {
    const int start = out * s.stride - s.pad_before;
    return {max(start, 0), min(start + s.size, s.in)};
  }
  // Of the windows that hold one position.
  static __device__ Extent Covering(const Slide& s, int in) {
    const int padded = in + s.pad_before;
    return {padded < s.size ? 0 : (padded - s.size) / s.stride + 1, min(padded / s.stride + 1, s.out)};
  }
  __device__ int size() const { return end - first; }
  int first, end;
};

// Calls visit(index in the image, place in the window) over the window of one pooled value.
template <typename Visit>
__device__ __forceinline__ void ForEachTap(const Window& w, uint32_t pooled, const Visit& visit) {
  const Pixel p(pooled, w.y.out, w.x.out, w.in_channels);
  const Extent rows = Extent::Covered(w.y, p.y), columns = Extent::Covered(w.x, p.x);
  for (int y = rows.first, tap = 0; y < rows.end; ++y) {
#pragma unroll 8
    for (int x = columns.first; x < columns.end; ++x) {
      visit(((p.example * w.y.in + y) * w.x.in + x) * w.in_channels + p.channel, tap++);
    }
  }
}

// Calls visit(index of the pooled value, place in its window, size of its window) for each window that holds a value.
template <typename Visit>
__device__ __forceinline__ void ForEachWindow(const Window& w, uint32_t index, const Visit& visit) {
  const Pixel p(index, w.y.in, w.x.in, w.in_channels);
  const Extent ys = Extent::Covering(w.y, p.y), xs = Extent::Covering(w.x, p.x);
  for (int y = ys.first; y < ys.end; ++y) {
    for (int x = xs.first; x < xs.end; ++x) {
      const Extent rows = Extent::Covered(w.y, y), columns = Extent::Covered(w.x, x);
      visit(((p.example * w.y.out + y) * w.x.out + x) * w.in_channels + p.channel,
            (p.y - rows.first) * columns.size() + p.x - columns.first, rows.size() * columns.size());
    }
  }
}

struct Maximum {
  template <typename T, int N>
  __device__ Floats<N> At(const DeviceBatch&, uint32_t, uint32_t index) const {
    Floats<N> best = {};
    Pack<uint16_t, N> choice = {};
    ForEachTap(window, index, [&](uint32_t at, int tap) {
      const Floats<N> values = Load<T, N>(x, at);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (tap == 0 || values.v[i] > best.v[i]) best.v[i] = values.v[i], choice.v[i] = tap;
      }
    });
    *reinterpret_cast<Pack<uint16_t, N>*>(choices + index) = choice;
    // Both keep the order of a channel's values, so they can follow the maximum.
    if (bias != nullptr) AddTo(best, Load<float, N>(bias, index % window.in_channels));
#pragma unroll
    for (int i = 0; i < N; ++i) best.v[i] = relu && best.v[i] < 0 ? 0 : best.v[i];
    return best;
  }
  Window window;
  const void* x;
  const float* bias;
  bool relu;
  uint16_t* choices;
};

struct MaximumGradient {
  template <typename T, int N>
  __device__ Floats<N> At(const DeviceBatch&, uint32_t, uint32_t index) const {
    Floats<N> sum = {};
    ForEachWindow(window, index, [&](uint32_t at, int tap, int) {
      const auto choice = *reinterpret_cast<const Pack<uint16_t, N>*>(choices + at);
      const Floats<N> gradient = Load<T, N>(dy, at);
#pragma unroll
      for (int i = 0; i < N; ++i) sum.v[i] += choice.v[i] == tap ? gradient.v[i] : 0;
    });
    return sum;
  }
  Window window;
  const void* dy;
  const uint16_t* choices;
};

struct Mean {
  template <typename T, int N>
  __device__ Floats<N> At(const DeviceBatch&, uint32_t, uint32_t index) const {
    Floats<N> sum = {}, mean = {};
    int count = 0;
    ForEachTap(window, index, [&](uint32_t at, int) { AddTo(sum, Load<T, N>(x, at)), ++count; });
    AddTo(mean, sum, 1.0F / count);
    return mean;
  }
  Window window;
  const void* x;
};

struct MeanGradient {
  template <typename T, int N>
  __device__ Floats<N> At(const DeviceBatch&, uint32_t, uint32_t index) const {
    Floats<N> sum = {};
    ForEachWindow(window, index, [&](uint32_t at, int, int count) { AddTo(sum, Load<T, N>(dy, at), 1.0F / count); });
    return sum;
  }
  Window window;
  const void* dy;
};

}  // namespace

void LoadFeatures(const Launch& launch, InputPlace input, int64_t row_bytes, const Tail& tail, void* x) {
  const bool aligned = (input.offset | row_bytes) % (kWide * ElementBytes(input.type)) == 0;
  Map(launch, aligned ? tail.width : 1, Features{input}, tail, x);
}

void WriteOutputs(const Launch& launch, int64_t count, const void* x) {
  WithType(launch, [&](auto type) {
    Start(OutputKernel<decltype(type)>, launch.stream, DivideUp<int64_t>(count, kThreads), kThreads, launch.batch,
          count, x);
  });
}

void ApplyTail(const Launch& launch, const void* x, const Tail& tail, void* y) {
  Map(launch, tail.width, Copy{x}, tail, y);
}

void ShiftChannels(const Launch& launch, const op::ShiftChannels& shift, const void* x, const Tail& tail, void* y) {
  Map(launch, shift.out_channels, Shift{shift, x}, tail, y);
}

void MaxPool(const Launch& launch, const Window& window, const void* x, const float* bias, bool relu, const Tail& tail,
             void* y, uint16_t* choices) {
  Map(launch, window.in_channels, Maximum{window, x, bias, relu, choices}, tail, y);
}

void MaxPoolGradient(const Launch& launch, const Window& window, const void* dy, const uint16_t* choices,
                     const Tail& tail, void* dx) {
  Map(launch, window.in_channels, MaximumGradient{window, dy, choices}, tail, dx);
}

void AveragePool(const Launch& launch, const Window& window, const void* x, const Tail& tail, void* y) {
  Map(launch, window.in_channels, Mean{window, x}, tail, y);
}

void AveragePoolGradient(const Launch& launch, const Window& window, const void* dy, const Tail& tail, void* dx) {
  Map(launch, window.in_channels, MeanGradient{window, dy}, tail, dx);
}

}  // namespace halyard::cuda
