#include "base/patience.h"

#include <map>
#include <mutex>

#include "base/console.h"
#include "base/text.h"

namespace halyard {
namespace {

constexpr double kPublishSeconds = 0.25;
// A Patience may outlive its wait, which shows only in that it is no longer checked.
constexpr double kListedSeconds = 1;

struct Board {
  // Also guards the waits' content.
  std::mutex mutex;
  // With the time since each was published.
  std::map<std::weak_ptr<Patience::Wait>, Stopwatch, std::owner_less<>> waits;
};

Board& TheBoard() {
  static auto* const board = new Board;
  return *board;
}

}  // namespace

std::vector<Patience::Wait> Patience::Waits() {
  const std::lock_guard lock(TheBoard().mutex);
  std::vector<Wait> waits;
  for (const auto& [entry, age] : TheBoard().waits) {
    if (const std::shared_ptr<Wait> wait = entry.lock(); wait && age.Seconds() < kListedSeconds) waits.push_back(*wait);
  }
  return waits;
}

void Patience::Publish(std::string awaited) {
  const std::lock_guard lock(TheBoard().mutex);
  if (!published_) {
    std::erase_if(TheBoard().waits, [](const auto& entry) { return entry.first.expired(); });
    published_ = std::make_shared<Wait>();
  }
  TheBoard().waits[published_].Restart();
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
