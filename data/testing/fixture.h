#pragma once

#include <vector>

#include "base/testing.h"
#include "data/load.h"

namespace halyard {

using Rows = std::vector<std::vector<float>>;

// Loads data from files in a folder of the test's own.
class DataTest : public testing::Test {
 protected:
  DataTest();

  void Write(const std::string& name, absl::string_view bytes) const { WriteTestFile(folder_ / name, bytes); }

  // `json` is a job's `data` section.
  absl::StatusOr<LoadedData> Load(absl::string_view json) const;

  // The training examples. A failure to load fails the test.
  Rows TrainingRows(absl::string_view json) const;

  const Path folder_ = ScratchFolder();
};

// For each example, the values of all of its inputs and then its labels.
Rows RowsOf(const Dataset& dataset);

}  // namespace halyard
