#include "data/pager.h"

namespace halyard {

Pager::Pager(std::shared_ptr<const Dataset> dataset, ExampleOrder::Options options)
    : dataset_(std::move(dataset)), order_(dataset_->info().examples(), ExampleBytes(dataset_->info()), options) {}

void Pager::Rows(const Stretch& stretch, uint32_t* rows) {
  order_.Rows(stretch, rows);
  if (dataset_->in_memory() || stretch.count == 0) return;
  const int64_t window = stretch.epoch * order_.windows() + order_.WindowAt(stretch.first + stretch.count - 1);
  if (std::exchange(window_, window) == window) return;
  dataset_->Release();
  // Asking for the current window costs little when it is there, and is needed after a jump.
  prefetch_ = std::jthread([this, window](const std::stop_token& stop) {
    for (const int64_t each : {window, window + 1}) {
      for (const Range run : order_.RowsOfWindow(each / order_.windows(), each % order_.windows())) {
        if (stop.stop_requested()) return;
        dataset_->Prefetch(run);
      }
    }
  });
}

}  // namespace halyard
