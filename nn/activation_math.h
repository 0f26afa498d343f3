// Activation functions and their derivatives, compiled for both the CPU and the GPU. None calls a library, so loops
// over them vectorize.
#pragma once

#include <cmath>

#include "nn/exponential.h"

namespace halyard {

// ReLU is not here, since it is part of a Finish.
enum class Function : int {
  kSigmoid,
  kTanh,
  kGelu,
  kSilu,
  kMish,
  kElu,
  kSelu,
  kLeakyRelu,
  kRelu6,
  kSoftplus,
  kSoftsign,
  kHardSigmoid,
  kHardSilu,
  kLast = kHardSilu,
};

HALYARD_PORTABLE float Sigmoid(float x) { return 1 / (1 + BoundedExp(-x)); }
HALYARD_PORTABLE float Tanh(float x) { return 2 * Sigmoid(2 * x) - 1; }

// log(1 + exp(x)), by the series log(1 + e) = 2 atanh(e / (2 + e)), with e at most 1.
HALYARD_PORTABLE float Softplus(float x) {
  const float e = BoundedExp(-fabsf(x));
  const float s = e / (2 + e);
  const float q = s * s;
  const float series = 1 + q * (1.0F / 3 + q * (1.0F / 5 + q * (1.0F / 7 + q * (1.0F / 9 + q * (1.0F / 11 + q / 13)))));
  return (x < 0 ? 0 : x) + 2 * s * series;
}

// The normal distribution's function, to 1e-7, by formula 7.1.26 of Abramowitz and Stegun.
HALYARD_PORTABLE float NormalShare(float x) {
  const float t = 1 / (1 + 0.3275911F * 0.70710678F * fabsf(x));
  const float polynomial =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const float tail = 0.5F * polynomial * BoundedExp(-0.5F * x * x);
  return x < 0 ? tail : 1 - tail;
}

struct Tangent {
  float value;
  float slope;
};

HALYARD_PORTABLE Tangent TimesX(float x, Tangent f) { return {x * f.value, f.value + x * f.slope}; }

HALYARD_PORTABLE Tangent SigmoidAt(float x) {
  const float y = Sigmoid(x);
  return {y, y * (1 - y)};
}

HALYARD_PORTABLE Tangent EluAt(float x, float alpha, float scale) {
  const float e = alpha * scale * BoundedExp(x);
  return {x > 0 ? scale * x : e - alpha * scale, x > 0 ? scale : e};
}

HALYARD_PORTABLE Tangent Relu6At(float x, float scale) {
  const float floored = x < 0 ? 0 : x;
  return {(floored > 6 ? 6 : floored) * scale, ((x > 0) & (x < 6)) ? scale : 0};
}

// `negative_slope` is for kLeakyRelu.
template <Function kFunction>
HALYARD_PORTABLE Tangent TangentOf(float x, float negative_slope) {
  if constexpr (kFunction == Function::kSigmoid) {
    return SigmoidAt(x);
  } else if constexpr (kFunction == Function::kTanh) {
    const float y = Tanh(x);
    return {y, 1 - y * y};
  } else if constexpr (kFunction == Function::kGelu) {
    return TimesX(x, {NormalShare(x), 0.39894228F * BoundedExp(-0.5F * x * x)});
  } else if constexpr (kFunction == Function::kSilu) {
    return TimesX(x, SigmoidAt(x));
  } else if constexpr (kFunction == Function::kMish) {
    const float y = Tanh(Softplus(x));
    return TimesX(x, {y, (1 - y * y) * Sigmoid(x)});
  } else if constexpr (kFunction == Function::kElu) {
    return EluAt(x, 1, 1);
  } else if constexpr (kFunction == Function::kSelu) {
    return EluAt(x, 1.67326324F, 1.05070098F);
  } else if constexpr (kFunction == Function::kLeakyRelu) {
    const float slope = x > 0 ? 1 : negative_slope;
    return {x * slope, slope};
  } else if constexpr (kFunction == Function::kRelu6) {
    return Relu6At(x, 1);
  } else if constexpr (kFunction == Function::kSoftplus) {
    return {Softplus(x), Sigmoid(x)};
  } else if constexpr (kFunction == Function::kSoftsign) {
    const float inverse = 1 / (1 + fabsf(x));
    return {x * inverse, inverse * inverse};
  } else if constexpr (kFunction == Function::kHardSigmoid) {
    return Relu6At(x + 3, 1.0F / 6);
  } else {
    static_assert(kFunction == Function::kHardSilu);
    return TimesX(x, Relu6At(x + 3, 1.0F / 6));
  }
}

}  // namespace halyard
