#pragma once

#include <memory>
#include <optional>
#include <thread>

#include "data/dataset.h"
#include "data/order.h"

namespace halyard {

// Goes through a data set in an order. If the set is on disk, this keeps the current window in memory, has the next
// one read in the background, and lets go of all else. The pages are the kernel's, so a machine's workers share them.
class Pager {
 public:
  Pager(std::shared_ptr<const Dataset> dataset, ExampleOrder::Options options);

  const Dataset& dataset() const { return *dataset_; }
  const ExampleOrder& order() const { return order_; }

  // Writes the rows at these places, which are about to be read.
  void Rows(const Stretch& stretch, uint32_t* rows);

 private:
  // Windows are counted over all epochs here.
  std::vector<Range> RunsOf(int64_t window) const;

  const std::shared_ptr<const Dataset> dataset_;
  const ExampleOrder order_;
  std::optional<int64_t> window_;
  std::jthread prefetch_;
};

}  // namespace halyard
