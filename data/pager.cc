#include "data/pager.h"

namespace halyard {

Pager::Pager(std::shared_ptr<const Dataset> dataset, ExampleOrder::Options options)
    : dataset_(std::move(dataset)), order_(dataset_->info().examples(), ExampleBytes(dataset_->info()), options) {}

void Pager::Rows(const Stretch& stretch, uint32_t* rows) {
  order_.Rows(stretch, rows);
  if (dataset_->in_memory() || stretch.count == 0) return;
  const int64_t window = stretch.epoch * order_.windows() + order_.WindowAt(stretch.first + stretch.count - 1);
  if (std::exchange(window_, window) == window) return;
  prefetch_ = {};
  const std::vector<Range> runs = RunsOf(window);
  // This costs little if the window was read ahead, and after a jump it lets the disk work on all runs at once.
  for (const Range run : runs) dataset_->Prefetch(run);
  dataset_->HoldOnly(runs);
  prefetch_ = std::jthread([this, window](const std::stop_token& stop) {
    for (const Range run : RunsOf(window + 1)) {
      if (!stop.stop_requested()) dataset_->Prefetch(run);
    }
  });
}

std::vector<Range> Pager::RunsOf(int64_t window) const {
  return order_.RowsOfWindow(window / order_.windows(), window % order_.windows());
}

}  // namespace halyard
