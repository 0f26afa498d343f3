#include "optim/initializer.h"

#include <Eigen/Cholesky>
#include <cmath>
#include <span>

#include "base/hash.h"
#include "base/random_normal.h"
#include "tensor/shape.h"

namespace halyard {
namespace {

double TruncatedNormal(uint64_t key) {
  for (uint64_t draw = 0;; ++draw) {
    if (const double value = RandomNormal(key, draw); std::abs(value) <= 2) return value;
  }
}

// The Q of a normal matrix's QR decomposition, as in Keras. Cholesky's method squares the condition number, which
// doubles can afford. Every shard with a part of it computes the whole.
void DrawOrthogonal(int64_t rows, int64_t columns, uint64_t key, Range indices, float* out) {
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> wide(std::min(rows, columns),
                                                                              std::max(rows, columns));
  for (int64_t i = 0; i < wide.size(); ++i) wide.data()[i] = RandomNormal(key, i);
  Eigen::MatrixXd gram = Eigen::MatrixXd::Zero(wide.rows(), wide.rows());
  gram.selfadjointView<Eigen::Lower>().rankUpdate(wide);
  gram.llt().matrixL().solveInPlace(wide);
  for (int64_t i = indices.begin; i < indices.end; ++i) {
    *out++ = rows <= columns ? wide.data()[i] : wide(i % columns, i / columns);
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
  } else if (variable.has_normal_deviation()) {
    for (int64_t i = indices.begin; i < indices.end; ++i) *out++ = RandomNormal(key, i) * variable.normal_deviation();
  } else if (variable.orthogonal()) {
    const int64_t columns = *variable.shape().rbegin();
    DrawOrthogonal(ElementCount(variable.shape()) / columns, columns, key, indices, out);
  } else if (variable.second_quarter_ones()) {
    for (int64_t i = indices.begin; i < indices.end; ++i) *out++ = i / (variable.shape(0) / 4) == 1;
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
    const std::span drawn(values + (overlap.begin - part.begin), overlap.size());
    Draw(variable, key, {overlap.begin - whole.begin, overlap.end - whole.begin}, drawn.data());
    if (!variable.has_gain() && !variable.has_mean()) continue;
    for (float& value : drawn) value = value * (variable.has_gain() ? variable.gain() : 1) + variable.mean();
  }
}

}  // namespace halyard
