#include "nn/initializers.h"

#include <cmath>

namespace halyard {

proto::Variable Initially(const proto::Initializer& initializer, Fans fans) {
  using proto::Initializer;
  // The deviation of a unit normal that is cut off at two.
  constexpr double kTruncatedDeviation = 0.87962566103423978;
  proto::Variable variable;
  const auto uniform = [&](double variance) { variable.set_uniform_limit(std::sqrt(3 * variance)); };
  const auto normal = [&](double variance) {
    variable.set_truncated_normal_deviation(std::sqrt(variance) / kTruncatedDeviation);
  };
  switch (initializer.type()) {
    case Initializer::zeros:
      return Constant(0);
    case Initializer::ones:
      return Constant(1);
    case Initializer::constant:
      return Constant(initializer.value());
    case Initializer::glorot_uniform:
      uniform(2 / (fans.in + fans.out));
      break;
    case Initializer::glorot_normal:
      normal(2 / (fans.in + fans.out));
      break;
    case Initializer::he_uniform:
      uniform(2 / fans.in);
      break;
    case Initializer::he_normal:
      normal(2 / fans.in);
      break;
    case Initializer::lecun_uniform:
      uniform(1 / fans.in);
      break;
    case Initializer::lecun_normal:
      normal(1 / fans.in);
      break;
    case Initializer::random_uniform:
      variable.set_uniform_limit((initializer.maxval() - initializer.minval()) / 2);
      if (const double sum = initializer.minval() + initializer.maxval(); sum != 0) variable.set_mean(sum / 2);
      break;
    case Initializer::random_normal:
      variable.set_normal_deviation(initializer.stddev());
      break;
    case Initializer::truncated_normal:
      variable.set_truncated_normal_deviation(initializer.stddev());
      break;
    case Initializer::orthogonal:
      variable.set_orthogonal(true);
      if (initializer.gain() != 1) variable.set_gain(initializer.gain());
      break;
  }
  if (initializer.mean() != 0) variable.set_mean(initializer.mean());
  return variable;
}

}  // namespace halyard
