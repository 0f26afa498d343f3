#pragma once

#include <optional>
#include <string>

namespace halyard {

// The labels that decide whether a model's loss can take them all, each with where it was found.
struct LabelRange {
  struct Example {
    float value = 0;
    std::string where;
  };

  // The first of each kind.
  std::optional<Example> negative;
  std::optional<Example> fractional;
  // No label is above this one rounded up.
  std::optional<Example> highest;
  // The labels are text, and the job named no classes.
  bool classes_were_found = false;
};

}  // namespace halyard
