#include "optim/update.h"

#include <algorithm>

// Highway compiles the rest of this file once for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "optim/update.cc"
#include <hwy/foreach_target.h>  // Before highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace halyard::HWY_NAMESPACE {
namespace {

// The last two gradients are summed inside the rule's loop, so the usual one or two need no pass of their own.
template <typename Rule, bool kTwo>
void ApplyRule(UpdateRule rule, const float* __restrict first, const float* __restrict second, const Planes& planes,
               int64_t begin, int64_t count) {
  float* __restrict values = planes[0] + begin;
  float* __restrict a = planes[std::min(Rule::kStatePlanes, 1)] + begin;
  float* __restrict b = planes[std::min(Rule::kStatePlanes, 2)] + begin;
  float* __restrict c = planes[Rule::kStatePlanes] + begin;
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    UpdateValue<Rule>(rule, kTwo ? first[i] + second[i] : first[i], values[i], a[i], b[i], c[i]);
  }
}

constexpr int64_t kTile = 2048;

// Returns where the sum lies: in `tile`, unless there is only one gradient.
const float* Sum(std::span<const float* const> gradients, int64_t begin, int64_t count, float* tile) {
  const float* sum = gradients[0] + begin;
  for (const float* gradient : gradients.subspan(1)) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) tile[i] = sum[i] + gradient[begin + i];
    sum = tile;
  }
  return sum;
}

template <typename Rule>
void SumAndApply(const UpdateRule& rule, std::span<const float* const> gradients, const Planes& planes, int64_t begin,
                 int64_t end) {
  if (gradients.size() == 1) {
    ApplyRule<Rule, false>(rule, gradients[0] + begin, nullptr, planes, begin, end - begin);
    return;
  }
  alignas(64) float tile[kTile];
  for (int64_t at = begin; at < end; at += kTile) {
    const int64_t count = std::min(kTile, end - at);
    ApplyRule<Rule, true>(rule, Sum(gradients.first(gradients.size() - 1), at, count, tile), gradients.back() + at,
                          planes, at, count);
  }
}

double SquareRange(std::span<const float* const> gradients, int64_t begin, int64_t end) {
  alignas(64) float tile[kTile];
  double squares = 0;
  for (int64_t at = begin; at < end; at += kTile) {
    const int64_t count = std::min(kTile, end - at);
    const float* sum = Sum(gradients, at, count, tile);
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < count; ++i) squares += static_cast<double>(sum[i]) * sum[i];
  }
  return squares;
}

void UpdateRange(const UpdateRule& rule, std::span<const float* const> gradients, const Planes& planes, int64_t begin,
                 int64_t end) {
  WithRule(rule.kind, [&](auto type) { SumAndApply<decltype(type)>(rule, gradients, planes, begin, end); });
}

template <typename Rule>
void ApplyToRows(const UpdateRule& rule, std::span<const float* const> gradients, float* const* rows, int64_t width) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    Planes planes = {};
    for (int plane = 0; plane <= Rule::kStatePlanes; ++plane) planes[plane] = rows[i] + plane * width;
    ApplyRule<Rule, false>(rule, gradients[i], nullptr, planes, 0, width);
  }
}

void UpdateEachRow(const UpdateRule& rule, std::span<const float* const> gradients, float* const* rows, int width) {
  WithRule(rule.kind, [&](auto type) { ApplyToRows<decltype(type)>(rule, gradients, rows, width); });
}

}  // namespace
}  // namespace halyard::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace halyard {

HWY_EXPORT(UpdateRange);
HWY_EXPORT(SquareRange);
HWY_EXPORT(UpdateEachRow);

void UpdateRows(const UpdateRule& rule, std::span<const float* const> gradients, float* const* rows, int width) {
  HWY_DYNAMIC_DISPATCH(UpdateEachRow)(rule, gradients, rows, width);
}

double SquaresOfSum(std::span<const float* const> gradients, int64_t begin, int64_t end) {
  return HWY_DYNAMIC_DISPATCH(SquareRange)(gradients, begin, end);
}

void Update(const UpdateRule& rule, std::span<const float* const> gradients, const Planes& planes, int64_t begin,
            int64_t end) {
  HWY_DYNAMIC_DISPATCH(UpdateRange)(rule, gradients, planes, begin, end);
}

}  // namespace halyard
#endif
