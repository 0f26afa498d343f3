// Keras 3's update rules for one value, compiled into both the CPU's loops and the GPU's kernels.
#pragma once

#include <cmath>

#include "base/portable.h"

namespace halyard {

enum class RuleKind : int { kSgd, kMomentum, kNesterov, kAdam, kAdadelta };

inline constexpr int kMaxStatePlanes = 2;

// A rule with its coefficients for one step.
struct UpdateRule {
  RuleKind kind = RuleKind::kSgd;
  float rate = 0;
  // Momentum, Adam's 1 - beta_1, or Adadelta's rho.
  float first = 0;
  // Adam's 1 - beta_2, or Adadelta's 1 - rho.
  float second = 0;
  float epsilon = 0;
};

// For variables that are statistics.
inline constexpr UpdateRule kSubtract = {RuleKind::kSgd, 1};

// Each rule updates weight `w` and up to two values of state from gradient `g`.
struct SgdRule {
  static constexpr int kStatePlanes = 0;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float&, float&) { w -= r.rate * g; }
};

template <bool kNesterov>
struct MomentumRule {
  static constexpr int kStatePlanes = 1;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& m, float&) {
    m = r.first * m - r.rate * g;
    w += kNesterov ? r.first * m - r.rate * g : m;
  }
};

// `rate` includes the bias correction.
struct AdamRule {
  static constexpr int kStatePlanes = 2;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& m, float& v) {
    m += r.first * (g - m);
    v += r.second * (g * g - v);
    w -= r.rate * m / (sqrtf(v) + r.epsilon);
  }
};

struct AdadeltaRule {
  static constexpr int kStatePlanes = 2;
  HALYARD_PORTABLE static void Apply(const UpdateRule& r, float g, float& w, float& squares, float& deltas) {
    squares = r.first * squares + r.second * g * g;
    const float delta = -g * sqrtf((deltas + r.epsilon) / (squares + r.epsilon));
    deltas = r.first * deltas + r.second * delta * delta;
    w += r.rate * delta;
  }
};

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
      return visit(AdamRule{});
    case RuleKind::kAdadelta:
      return visit(AdadeltaRule{});
  }
}

}  // namespace halyard
