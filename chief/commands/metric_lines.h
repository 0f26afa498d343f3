#pragma once

#include <vector>

#include "base/json.h"

namespace halyard {

// Finds the metrics in a program's output: lines that are JSON objects with numbers in them. NaN and Infinity, as
// Python and C print them, become null.
class MetricLines {
 public:
  // Takes the next bytes, and returns the numbers and nulls of each such line that they finish.
  std::vector<Json> Take(absl::string_view bytes);

 private:
  std::string unfinished_;
};

}  // namespace halyard
