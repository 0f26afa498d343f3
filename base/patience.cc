#include "base/patience.h"

#include <mutex>

#include "base/console.h"
#include "base/text.h"

namespace halyard {
namespace {

constexpr double kPublishSeconds = 0.25;

struct Board {
  // Also guards the waits' content.
  std::mutex mutex;
  std::vector<std::weak_ptr<Patience::Wait>> waits;
};

Board& TheBoard() {
  static auto* const board = new Board;
  return *board;
}

}  // namespace

std::vector<Patience::Wait> Patience::Waits() {
  const std::lock_guard lock(TheBoard().mutex);
  std::vector<Wait> waits;
  for (const std::weak_ptr<Wait>& entry : TheBoard().waits) {
    if (const std::shared_ptr<Wait> wait = entry.lock()) waits.push_back(*wait);
  }
  return waits;
}

void Patience::Publish(std::string awaited) {
  const std::lock_guard lock(TheBoard().mutex);
  if (!published_) {
    std::erase_if(TheBoard().waits, [](const std::weak_ptr<Wait>& entry) { return entry.expired(); });
    TheBoard().waits.emplace_back(published_ = std::make_shared<Wait>());
  }
  *published_ = {std::move(awaited), seconds_};
}

absl::Status Patience::Check(absl::FunctionRef<std::string()> awaited) {
  // No caller blocks for longer between two checks.
  constexpr double kLongestGapSeconds = 20;
  seconds_ += std::min(std::exchange(since_check_, {}).Seconds(), kLongestGapSeconds);
  if (!published_ || seconds() >= published_->seconds + kPublishSeconds) Publish(awaited());
  if (seconds() >= limit_) {
    return absl::DeadlineExceededError(absl::StrCat("gave up after ", TimeSpan(limit_), " waiting for ", awaited(),
                                                    "; the cluster file's wait_seconds sets that limit"));
  }
  if (seconds() >= next_report_) {
    next_report_ = seconds() + 15;
    Warn(absl::StrCat("waiting up to ", TimeSpan(limit_ - seconds()), " more for ", awaited()));
  }
  return absl::OkStatus();
}

}  // namespace halyard
