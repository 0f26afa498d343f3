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
  if (helpers_.empty() || count <= 1) {
    FlushDenormals();
    for (int64_t item = 0; item < count; ++item) body(item);
    return;
  }
  body_ = &body;
  count_ = count;
  unfinished_ = count;
  untaken_ = count;
  const uint32_t loop = loops_started_.Get() + 1;
  loops_started_.Set(loop);
  TakeItems();
  loops_finished_.WaitFor(loop, closing_);
}

void ThreadTeam::Help() {
  for (uint32_t seen = 0; loops_started_.WaitFor(seen + 1, closing_);) {
    seen = loops_started_.Get();
    TakeItems();
  }
}

void ThreadTeam::TakeItems() {
  FlushDenormals();
  for (int64_t left = untaken_--; left > 0; left = untaken_--) {
    (*body_)(count_ - left);
    if (--unfinished_ == 0) loops_finished_.Set(loops_finished_.Get() + 1);
  }
}

}  // namespace halyard
