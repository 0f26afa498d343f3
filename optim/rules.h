// Keras 3's and PyTorch's update rules for one value, compiled into both the CPU's loops and the GPU's kernels.
#pragma once

#include <cmath>

#include "base/portable.h"

namespace halyard {

enum class RuleKind : int {
  kSgd,
  kMomentum,
  kNesterov,
  kAdam,
  kAmsgrad,
  kAdadelta,
  kAdagrad,
  kRmsprop,
  kRmspropWithMomentum,
  kCenteredRmsprop,
  kFtrl,
  kFtrlOfAnyPower,
  kTorchMomentum,
  kTorchAdagrad,
  kTorchRmsprop,
  kTorchRmspropWithMomentum,
  kTorchCenteredRmsprop,
};

inline constexpr int kMaxStatePlanes = 3;

// A rule with its coefficients for one step and one variable.
struct UpdateRule {
  RuleKind kind = RuleKind::kSgd;
  float rate = 0;
  // Each rule says what these are.
  float first = 0;
  float second = 0;
  float third = 0;
  float fourth = 0;
  // Before any rule, the gradient is scaled and then bounded, and the variable loses the fraction `decay`.
  float scale = 1;
  float bound = INFINITY;
  float decay = 0;
  // And the gradient gains this times the variable.
  float penalty = 0;

  // As in a step that has no gradient for the variable.
  HALYARD_PORTABLE bool DoesNothing() const { return kind == RuleKind::kSgd && rate == 0 && decay == 0; }
};

// A step's rule for one part of the flat buffer. What replicas push for a variable that is not trained is subtracted.
HALYARD_PORTABLE UpdateRule RuleOfPiece(UpdateRule rule, bool trained, bool decays, float scale) {
  if (!trained) return {RuleKind::kSgd, 1};
  rule.scale *= scale;
  if (!decays) rule.decay = 0;
  return rule;
}

// Unlike fminf and fmaxf, it lets a NaN through.
HALYARD_PORTABLE float Bounded(float x, float bound) { return x > bound ? bound : x < -bound ? -bound : x; }

// Each rule updates weight `w` and its state from gradient `g`.
struct SgdRule {
  static constexpr int kStatePlanes = 0;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float&, float&, float&) {
    w -= r.rate * g;
  }
};

// first: momentum.
template <bool kNesterov>
struct MomentumRule {
  static constexpr int kStatePlanes = 1;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& m, float&, float&) {
    m = r.first * m - r.rate * g;
    w += kNesterov ? r.first * m - r.rate * g : m;
  }
};

// 1 - beta_1, 1 - beta_2, epsilon. `rate` includes the bias correction.
template <bool kAmsgrad>
struct AdamRule {
  static constexpr int kStatePlanes = kAmsgrad ? 3 : 2;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& m, float& v, float& most) {
    m += r.first * (g - m);
    v += r.second * (g * g - v);
    if (kAmsgrad) most = most > v ? most : v;
    w -= r.rate * m / (sqrtf(kAmsgrad ? most : v) + r.third);
  }
};

// rho, 1 - rho, epsilon.
struct AdadeltaRule {
  static constexpr int kStatePlanes = 2;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& squares, float& deltas, float&) {
    squares = r.first * squares + r.second * g * g;
    const float delta = -g * sqrtf((deltas + r.third) / (squares + r.third));
    deltas = r.first * deltas + r.second * delta * delta;
    w += r.rate * delta;
  }
};

// third: epsilon.
struct AdagradRule {
  static constexpr int kStatePlanes = 1;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& squares, float&, float&) {
    squares += g * g;
    w -= r.rate * g / sqrtf(squares + r.third);
  }
};

// rho, 1 - rho, epsilon, momentum. The second plane brings momentum, and the third centring.
template <int kPlanes>
struct RmspropRule {
  static constexpr int kStatePlanes = kPlanes;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& v, float& m, float& mean) {
    v = r.first * v + r.second * g * g;
    if (kPlanes > 2) mean = r.first * mean + r.second * g;
    // Rounding can take the variance of a steady gradient below zero.
    const float spread = kPlanes > 2 ? v - mean * mean : v;
    const float increment = r.rate * g / sqrtf((spread < 0 ? 0 : spread) + r.third);
    if (kPlanes > 1) m = r.fourth * m + increment;
    w -= kPlanes > 1 ? m : increment;
  }
};

// l1, beta + 2 * l2 * rate, twice the shrinkage, and minus the learning rate's power.
template <bool kAnyPower>
struct FtrlRule {
  static constexpr int kStatePlanes = 2;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& squares, float& linear, float&) {
    const float before = kAnyPower ? powf(squares, r.fourth) : sqrtf(squares);
    squares += g * g;
    const float after = kAnyPower ? powf(squares, r.fourth) : sqrtf(squares);
    // Keras divides by zero at a rate of 0, where a warm-up starts, and where there has never been a gradient.
    const bool defined = r.rate > 0 && after + r.second != 0;
    linear += defined ? g + r.third * w - (after - before) / r.rate * w : 0;
    w = defined ? (Bounded(linear, r.first) - linear) * r.rate / (after + r.second) : w;
  }
};

// PyTorch keeps the rate out of the momentum, and adds epsilon outside the root.

// momentum, 1 - dampening, and the shares of the gradient and of the momentum in the step.
struct TorchMomentumRule {
  static constexpr int kStatePlanes = 1;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& m, float&, float&) {
    m = r.first * m + r.second * g;
    w -= r.rate * (r.third * g + r.fourth * m);
  }
};

// third: epsilon.
struct TorchAdagradRule {
  static constexpr int kStatePlanes = 1;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& squares, float&, float&) {
    squares += g * g;
    w -= r.rate * g / (sqrtf(squares) + r.third);
  }
};

// As RmspropRule.
template <int kPlanes>
struct TorchRmspropRule {
  static constexpr int kStatePlanes = kPlanes;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& v, float& m, float& mean) {
    v = r.first * v + r.second * g * g;
    if (kPlanes > 2) mean += r.second * (g - mean);
    const float spread = kPlanes > 2 ? v - mean * mean : v;
    const float direction = g / (sqrtf(spread < 0 ? 0 : spread) + r.third);
    if (kPlanes > 1) m = r.fourth * m + direction;
    w -= r.rate * (kPlanes > 1 ? m : direction);
  }
};

template <typename Rule>
HALYARD_PORTABLE void UpdateValue(const UpdateRule& r, float g, float& w, float& a, float& b, float& c) {
  w -= r.decay * w;
  Rule::Apply(r, Bounded(r.scale * g, r.bound) + r.penalty * w, w, a, b, c);
}

// What brings a gradient with these squares within `norm`.
HALYARD_PORTABLE float ClippingScale(double squares, double norm) {
  return squares <= norm * norm ? 1 : static_cast<float>(norm / sqrt(squares));
}

// Calls `visit` with the rule's type, so that a loop over values holds no branch.
template <typename Visitor>
void WithRule(RuleKind kind, const Visitor& visit) {
  switch (kind) {
    case RuleKind::kSgd:
      return visit(SgdRule{});
    case RuleKind::kMomentum:
      return visit(MomentumRule<false>{});
    case RuleKind::kNesterov:
      return visit(MomentumRule<true>{});
    case RuleKind::kAdam:
      return visit(AdamRule<false>{});
    case RuleKind::kAmsgrad:
      return visit(AdamRule<true>{});
    case RuleKind::kAdadelta:
      return visit(AdadeltaRule{});
    case RuleKind::kAdagrad:
      return visit(AdagradRule{});
    case RuleKind::kRmsprop:
      return visit(RmspropRule<1>{});
    case RuleKind::kRmspropWithMomentum:
      return visit(RmspropRule<2>{});
    case RuleKind::kCenteredRmsprop:
      return visit(RmspropRule<3>{});
    case RuleKind::kFtrl:
      return visit(FtrlRule<false>{});
    case RuleKind::kFtrlOfAnyPower:
      return visit(FtrlRule<true>{});
    case RuleKind::kTorchMomentum:
      return visit(TorchMomentumRule{});
    case RuleKind::kTorchAdagrad:
      return visit(TorchAdagradRule{});
    case RuleKind::kTorchRmsprop:
      return visit(TorchRmspropRule<1>{});
    case RuleKind::kTorchRmspropWithMomentum:
      return visit(TorchRmspropRule<2>{});
    case RuleKind::kTorchCenteredRmsprop:
      return visit(TorchRmspropRule<3>{});
  }
}

// -1 for a value that is no kind.
inline int StatePlanesOf(RuleKind kind) {
  int planes = -1;
  WithRule(kind, [&](auto rule) { planes = rule.kStatePlanes; });
  return planes;
}

}  // namespace halyard
