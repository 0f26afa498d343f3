#include "data/resize.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

namespace halyard {
namespace {

// For each place along a resized axis, the `width` consecutive places of the original that it mixes.
struct Taps {
  Taps(int from, int to) {
    const double step = static_cast<double>(from) / to;
    const double radius = std::max(step, 1.0);
    width = std::min<int>(std::ceil(2 * radius), from);
    first.resize(to);
    weights.resize(int64_t{to} * width);
    for (int place = 0; place < to; ++place) {
      const double centre = (place + 0.5) * step - 0.5;
      first[place] = std::clamp<int>(std::floor(centre - radius) + 1, 0, from - width);
      float* own = &weights[int64_t{place} * width];
      float sum = 0;
      for (int i = 0; i < width; ++i) sum += own[i] = std::max(0.0, radius - std::abs(first[place] + i - centre));
      for (int i = 0; i < width; ++i) own[i] /= sum;
    }
  }

  int width;
  std::vector<int> first;
  std::vector<float> weights;
};

// `channels` is an int, or a constant for the common counts, whose loops then unroll.
template <typename T, typename Channels>
void ResizeRow(const float* row, const Taps& taps, Channels channels, T* out) {
  constexpr float kRounding = std::is_integral_v<T> ? 0.5F : 0;
  const float* weights = taps.weights.data();
  for (const int first : taps.first) {
    for (int channel = 0; channel < channels; ++channel) {
      const float* values = row + int64_t{first} * channels + channel;
      float sum = kRounding;
      for (int i = 0; i < taps.width; ++i) sum += weights[i] * values[i * channels];
      *out++ = static_cast<T>(std::is_integral_v<T> ? std::min(sum, 255.0F) : sum);
    }
    weights += taps.width;
  }
}

}  // namespace

template <typename T>
ImageView<T> ImageView<T>::CroppedLike(ImageSize other) const {
  const auto fitted = [](int64_t side, int64_t times, int64_t over, int most) {
    return static_cast<int>(std::clamp<int64_t>((side * times + over / 2) / over, 1, most));
  };
  const ImageSize kept = {fitted(size.width, other.height, other.width, size.height),
                          fitted(size.height, other.width, other.height, size.width)};
  return {values + (size.height - kept.height) / 2 * row_stride + (size.width - kept.width) / 2 * channels, kept,
          channels, row_stride};
}

template <typename T>
void Resize(const ImageView<T>& from, ImageSize size, T* out) {
  const Taps down(from.size.height, size.height);
  const Taps across(from.size.width, size.width);
  const int64_t length = int64_t{from.size.width} * from.channels;
  std::vector<float> mixed(length);
  for (int64_t y = 0; y < size.height; ++y, out += int64_t{size.width} * from.channels) {
    float* row = mixed.data();
    std::fill_n(row, length, 0);
    for (int i = 0; i < down.width; ++i) {
      const T* values = from.values + (down.first[y] + i) * from.row_stride;
      const float weight = down.weights[y * down.width + i];
#pragma omp simd
      for (int64_t x = 0; x < length; ++x) row[x] += weight * values[x];
    }
    if (from.channels == 3) {
      ResizeRow(row, across, std::integral_constant<int, 3>(), out);
    } else {
      ResizeRow(row, across, from.channels, out);
    }
  }
}

template struct ImageView<uint8_t>;
template void Resize(const ImageView<uint8_t>&, ImageSize, uint8_t*);
template void Resize(const ImageView<float>&, ImageSize, float*);

}  // namespace halyard
