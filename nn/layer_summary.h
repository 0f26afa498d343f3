#pragma once

#include <string>

#include "tensor/shape.h"

namespace halyard {

// One layer as it was built. Those in blocks have names such as "stage1/0/residual/conv2d".
struct LayerSummary {
  std::string name;
  // Its field in the job: "dense", "residual".
  std::string kind;
  // Of its output for one example.
  Shape shape;
  // Values in its own variables, statistics included. A block has none, and follows its layers.
  int64_t parameters = 0;
  bool trainable = true;
};

}  // namespace halyard
