// Made-up data of any size for each reader.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/files.h"

namespace halyard {

struct Sample {
  std::string name;
  // A job's `data` section without its braces.
  std::string spec;
  // Writes about so many bytes into the folder, and returns how many there are before any gzip.
  std::function<absl::StatusOr<int64_t>(const Path& folder, int64_t bytes)> write;
};

std::vector<Sample> Samples();

}  // namespace halyard
