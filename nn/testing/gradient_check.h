#pragma once

#include <functional>

#include "nn/backend/device.h"
#include "nn/testing/problem.h"

namespace halyard {

struct DeviceUnderTest {
  std::string name;
  // kNotFound skips the suite.
  std::function<absl::StatusOr<std::shared_ptr<Device>>()> open;
  // The error allowed in a variable's gradient, as a share of its norm.
  double tolerance;
  // The least for a model with a ReLU or a maximum. Rounding turns a few of them, and in a small batch that moves the
  // gradient by far more than the rounding itself.
  double kinked_tolerance = 0;
};

double Norm(std::span<const float> values);

std::vector<float> Gradients(Program& program, const Problem& problem, const Batch& batch, Score* score = nullptr);

// Checks the device's fused graphs against the reference's unfused ones: scores directly, and each variable's
// gradient against central differences along random directions. The batch is short, and follows a full one.
void ExpectRight(Device& device, const DeviceUnderTest& limits, double leeway, const Case& c);

}  // namespace halyard
