#include "optim/initializer.h"

#include <cmath>
#include <numbers>

#include "base/hash.h"
#include "base/random.h"

namespace halyard {
namespace {

// Box and Muller's method, drawn again beyond two deviations.
double TruncatedNormal(uint64_t key) {
  for (uint64_t draw = 0;; draw += 2) {
    const double value = std::sqrt(-2 * std::log(1 - RandomUnit(key, draw))) *
                         std::cos(2 * std::numbers::pi * RandomUnit(key, draw + 1));
    if (std::abs(value) <= 2) return value;
  }
}

// Elements `indices` of the variable.
void Draw(const proto::Variable& variable, uint64_t key, Range indices, float* out) {
  if (variable.has_uniform_limit()) {
    const auto limit = static_cast<float>(variable.uniform_limit());
    for (int64_t i = indices.begin; i < indices.end; ++i) *out++ = (2 * RandomUnit32(key, i) - 1) * limit;
  } else if (variable.has_truncated_normal_deviation()) {
    for (int64_t i = indices.begin; i < indices.end; ++i) {
      *out++ = TruncatedNormal(RandomBits(key, i)) * variable.truncated_normal_deviation();
    }
  } else {
    std::fill_n(out, indices.size(), variable.constant());
  }
}

}  // namespace

void Initialize(const Layout& layout, int64_t seed, Range part, float* values) {
  for (int i = 0; i < layout.variables().size(); ++i) {
    const Range whole = layout.range(i);
    const Range overlap = whole.Overlap(part);
    if (overlap.size() == 0) continue;
    const proto::Variable& variable = layout.variables()[i];
    const uint64_t key = RandomBits(RandomKey(seed, RandomUse::kInitializer), StableHash(variable.name()));
    Draw(variable, key, {overlap.begin - whole.begin, overlap.end - whole.begin},
         values + (overlap.begin - part.begin));
  }
}

}  // namespace halyard
