#pragma once

#include <cstdint>
#include <vector>

#include "data/schedule.h"
#include "tensor/layout.h"

namespace halyard {

inline constexpr int64_t kDefaultWindowBytes = 256 << 20;

// Which row of a data set comes at each place of an epoch. An epoch takes the data set's pages in a new random order,
// cuts that into windows, and shuffles the rows of each window, so only one window is needed at a time. That holds
// whether or not the data fits in memory, which therefore changes no result.
class ExampleOrder {
 public:
  struct Options {
    bool shuffle = true;
    int64_t seed = 0;
    int64_t window_bytes = kDefaultWindowBytes;
  };

  ExampleOrder(int64_t examples, int64_t example_bytes, Options options);

  // Writes the rows at these places.
  void Rows(const Stretch& stretch, uint32_t* rows) const;

  int64_t windows() const { return DivideUp(examples_, window_rows_); }
  int64_t WindowAt(int64_t place) const { return place / window_rows_; }

  // All rows of a window, in rising runs.
  std::vector<Range> RowsOfWindow(int64_t epoch, int64_t window) const;

  // With an example's place, it keys that example's augmentation.
  uint64_t AugmentationKey(int64_t epoch) const;

 private:
  class Pages;

  uint64_t EpochKey(int64_t epoch) const;
  Range PlacesOf(int64_t window) const;

  int64_t examples_;
  Options options_;
  int64_t page_rows_;
  int64_t window_rows_;
};

}  // namespace halyard
