#include "base/thread_team.h"

#include "base/machine.h"

namespace halyard {

ThreadTeam::ThreadTeam(int threads) {
  for (int i = 1; i < threads; ++i) helpers_.emplace_back([this] { Help(); });
}

ThreadTeam::~ThreadTeam() {
  closing_ = true;
  loops_started_.Wake();
}

void ThreadTeam::ForEach(int64_t count, absl::FunctionRef<void(int64_t)> body) {
  body_ = &body;
  count_ = count;
  next_item_ = 0;
  if (helpers_.empty()) {
    TakeItems();
    return;
  }
  const uint32_t loop = loops_started_.Get() + 1;
  busy_helpers_ = helpers_.size();
  loops_started_.Set(loop);
  TakeItems();
  loops_finished_.WaitFor(loop, closing_);
}

void ThreadTeam::Help() {
  for (uint32_t loop = 1; loops_started_.WaitFor(loop, closing_); ++loop) {
    TakeItems();
    if (--busy_helpers_ == 0) loops_finished_.Set(loop);
  }
}

void ThreadTeam::TakeItems() {
  FlushDenormals();
  for (int64_t item = next_item_++; item < count_; item = next_item_++) (*body_)(item);
}

}  // namespace halyard
