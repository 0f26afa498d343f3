// Looks into checkpoints, in bounded memory. An array is one plane of one variable.
#pragma once

#include <string>
#include <vector>

#include "storage/checkpoint.h"

namespace halyard {

// "hidden/kernel" for the values, and "hidden/kernel:momentum" for optimizer state.
std::string ArrayName(const proto::Manifest& manifest, int variable, int plane);

// All but the last are of the finite values.
struct Statistics {
  double min = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;
  int64_t non_finite = 0;
};

absl::StatusOr<Statistics> Describe(const Checkpoint& checkpoint, int variable, int plane);

struct TableStatistics {
  int64_t rows = 0;
  // Ids that have been seen too seldom to have a row.
  int64_t waiting = 0;
  std::vector<Statistics> planes;
};

absl::StatusOr<TableStatistics> DescribeTable(const Checkpoint& checkpoint, int table);

struct Difference {
  std::string array;
  // Why the values cannot be compared, or empty.
  std::string mismatch;
  // Of values whose bits differ.
  int64_t count = 0;
  double largest = 0;
};

// The arrays that are not bit-identical in both.
absl::StatusOr<std::vector<Difference>> Compare(const Checkpoint& a, const Checkpoint& b);

}  // namespace halyard
