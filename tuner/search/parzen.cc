#include "tuner/search/parzen.h"

#include <algorithm>
#include <functional>
#include <numbers>
#include <numeric>

#include "base/random_normal.h"

namespace halyard {
namespace {

double NormalCdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

}  // namespace

Parzen::Parzen(const Space& space, const std::vector<const Setting*>& settings, std::vector<double> weights,
               double width)
    : space_(space), axes_(space.axes().size()) {
  const int count = settings.size();
  // The broad kernel counts as one setting of the mean weight.
  weights.push_back(count == 0 ? 1 : std::ranges::fold_left(weights, 0.0, std::plus()) / count);
  std::partial_sum(weights.begin(), weights.end(), std::back_inserter(cumulative_weights_));
  log_weights_ =
      (Eigen::Map<Eigen::ArrayXd>(weights.data(), count + 1) / cumulative_weights_.back()).log().cast<float>();
  for (size_t index = 0; index < axes_.size(); ++index) {
    const Axis& axis = space.axes()[index];
    Kernels& kernels = axes_[index];
    kernels.centres = kernels.precisions = kernels.log_scales = Eigen::ArrayXf::Zero(count + 1);
    kernels.spread = std::min(1.0, 2 * width);
    // A kernel must reach the neighbouring values of a coarse axis.
    const double deviation = std::max(width, 0.5 / axis.count());
    for (int kernel = 0; kernel < count; ++kernel) {
      const double value = (*settings[kernel])[index];
      if (value == kInactive) continue;
      const double centre = kernels.centres[kernel] = axis.UnitOf(value);
      kernels.precisions[kernel] = 1 / deviation;
      const double mass = NormalCdf((1 - centre) / deviation) - NormalCdf(-centre / deviation);
      kernels.log_scales[kernel] = -std::log(std::sqrt(2 * std::numbers::pi) * deviation * mass);
    }
  }
}

Setting Parzen::Sample(uint64_t key, double mixing) const {
  const auto draw_kernel = [&](uint64_t from) {
    return std::ranges::lower_bound(cumulative_weights_, RandomUnit(from, 0) * cumulative_weights_.back()) -
           cumulative_weights_.begin();
  };
  return *space_.Build([&](int index) {
    const Axis& axis = space_.axes()[index];
    const Kernels& kernels = axes_[index];
    const uint64_t choice = RandomBits(key, 2 * index + 1);
    const uint64_t own = RandomBits(key, 2 * index + 2);
    const int kernel = draw_kernel(RandomUnit(choice, 1) < mixing ? choice : key);
    const double centre = kernels.centres[kernel];
    if (kernels.precisions[kernel] == 0) return axis.ValueAt(RandomUnit(own, 0));
    if (!axis.is_ordered()) return axis.ValueAt(RandomUnit(own, 0) < kernels.spread ? RandomUnit(own, 1) : centre);
    for (uint64_t draw = 0;; ++draw) {
      const double unit = centre + RandomNormal(own, draw) / kernels.precisions[kernel];
      if (unit >= 0 && unit < 1) return axis.ValueAt(unit);
    }
  });
}

double Parzen::LogDensity(const Setting& setting) const {
  Eigen::ArrayXf logs = log_weights_;
  for (size_t index = 0; index < axes_.size(); ++index) {
    if (setting[index] == kInactive) continue;
    const Axis& axis = space_.axes()[index];
    const Kernels& kernels = axes_[index];
    const float unit = axis.UnitOf(setting[index]);
    if (axis.is_ordered()) {
      logs += kernels.log_scales - ((kernels.centres - unit) * kernels.precisions).square() / 2;
    } else {
      const auto all = [&](double density) { return Eigen::ArrayXf::Constant(logs.size(), std::log(density)); };
      const auto near = (kernels.centres == unit)
                            .select(all(kernels.spread + (1 - kernels.spread) * axis.count()), all(kernels.spread));
      logs += (kernels.precisions > 0).select(near, 0);
    }
  }
  const float most = logs.maxCoeff();
  return most + std::log((logs - most).exp().sum());
}

}  // namespace halyard
