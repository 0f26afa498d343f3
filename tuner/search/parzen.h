#pragma once

#include <Eigen/Core>
#include <vector>

#include "tuner/space.h"

namespace halyard {

// A density over a space: a weighted mixture of one kernel around each of some settings, and a broad one. A kernel is
// a product over the axes, so the mixture keeps what values go together.
class Parzen {
 public:
  // `width` is the kernels' deviation on an ordered axis, in units.
  Parzen(const Space& space, const std::vector<const Setting*>& settings, std::vector<double> weights, double width);

  // `mixing` is the chance that an axis takes its value from a kernel of its own, and not from the one drawn for all.
  Setting Sample(uint64_t key, double mixing) const;
  double LogDensity(const Setting& setting) const;

 private:
  // One axis of every kernel. The broad kernel is last.
  struct Kernels {
    // In units.
    Eigen::ArrayXf centres;
    // One over the deviation, or 0 for a kernel that is even over this axis.
    Eigen::ArrayXf precisions;
    Eigen::ArrayXf log_scales;
    // For an axis with no order: the share that goes evenly to all choices.
    double spread = 0;
  };

  const Space& space_;
  std::vector<double> cumulative_weights_;
  Eigen::ArrayXf log_weights_;
  std::vector<Kernels> axes_;
};

}  // namespace halyard
