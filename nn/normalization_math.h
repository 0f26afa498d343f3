// Batch normalization for one channel, compiled for both the CPU and the GPU. Each pass takes two sums over the
// channel and then maps every value.
#pragma once

#include <cmath>

#include "base/portable.h"

namespace halyard {

// The variance is the biased one, as in Keras.
struct Moments {
  float mean;
  float variance;
};

// result = (x - mean) * x_scale + dy * dy_scale + shift
struct alignas(16) ChannelMap {
  float mean;
  float x_scale;
  float dy_scale;
  float shift;
};

// From the sums of x - pivot and of its square. Any of the channel's values is a pivot that keeps them accurate.
template <typename Real>
HALYARD_PORTABLE Moments MomentsOf(float pivot, Real sum, Real squares, Real count) {
  const Real offset = sum / count;
  const Real variance = squares / count - offset * offset;
  return {static_cast<float>(pivot + offset), static_cast<float>(variance < 0 ? 0 : variance)};
}

// A slot's part of what the update subtracts from a moving statistic. `share` is its part of the batch.
HALYARD_PORTABLE float MovingDelta(float moving, float observed, float momentum, float share) {
  return (1 - momentum) * share * (moving - observed);
}

HALYARD_PORTABLE ChannelMap NormalizingMap(Moments moments, float epsilon, float gamma, float beta) {
  return {moments.mean, gamma / sqrtf(moments.variance + epsilon), 0, beta};
}

// From the sums of dy, which is also beta's gradient, and of dy * (x - mean).
HALYARD_PORTABLE ChannelMap GradientMap(Moments moments, float epsilon, float gamma, float sum, float products,
                                        float count, float& dgamma) {
  const float inverse = 1 / sqrtf(moments.variance + epsilon);
  dgamma = products * inverse;
  return {moments.mean, -gamma * inverse * inverse * dgamma / count, gamma * inverse, -gamma * inverse * sum / count};
}

}  // namespace halyard
