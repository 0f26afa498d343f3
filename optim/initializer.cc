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

void DrawAndScale(const proto::Variable& variable, uint64_t key, Range indices, float* out) {
  Draw(variable, key, indices, out);
  if (!variable.has_gain() && !variable.has_mean()) return;
  for (float& value : std::span(out, indices.size())) {
    value = value * (variable.has_gain() ? variable.gain() : 1) + variable.mean();
  }
}

uint64_t StreamOf(const proto::Variable& variable, int64_t seed) {
  return RandomBits(RandomKey(seed, RandomUse::kInitializer), StableHash(variable.name()));
}

}  // namespace

RowInitializer::RowInitializer(const proto::Variable& table, int64_t seed)
    : table_(table), stream_(StreamOf(table, seed)), dense_rows_(kMaxElements / table.shape(0)) {}

void RowInitializer::Draw(const Key& key, float* values) const {
  const int64_t width = table_.shape(0);
  if (const uint64_t id = key.id(); id < dense_rows_ && key == Key::OfUnsigned(0, id)) {
    const int64_t first = id * width;
    return DrawAndScale(table_, stream_, {first, first + width}, values);
  }
  DrawAndScale(table_, RandomBits(RandomBits(stream_, key.tag), key.id()), {0, width}, values);
}

void Initialize(const Layout& layout, int64_t seed, Range part, float* values) {
  for (int i = 0; i < layout.variables().size(); ++i) {
    const Range whole = layout.range(i);
    const Range overlap = whole.Overlap(part);
    if (overlap.size() == 0) continue;
    const proto::Variable& variable = layout.variables()[i];
    DrawAndScale(variable, StreamOf(variable, seed), {overlap.begin - whole.begin, overlap.end - whole.begin},
                 values + (overlap.begin - part.begin));
  }
}

}  // namespace halyard
