// The tests that every back end must pass. Instantiate BackendSuite with each device to test.
#pragma once

#include "base/testing.h"
#include "nn/testing/gradient_check.h"

namespace halyard {

inline std::ostream& operator<<(std::ostream& out, const DeviceUnderTest& device) { return out << device.name; }

class BackendSuite : public testing::TestWithParam<DeviceUnderTest> {
 protected:
  void SetUp() override;

  std::shared_ptr<Device> device_;
};

}  // namespace halyard
