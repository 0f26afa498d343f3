// The tests that every back end must pass. Instantiate BackendSuite with each device to test.
#pragma once

#include <functional>

#include "base/testing.h"
#include "nn/backend/device.h"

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

inline std::ostream& operator<<(std::ostream& out, const DeviceUnderTest& device) { return out << device.name; }

class BackendSuite : public testing::TestWithParam<DeviceUnderTest> {
 protected:
  void SetUp() override;

  std::shared_ptr<Device> device_;
};

}  // namespace halyard
