#include "chief/pace.h"

#include <algorithm>

#include "ps/segments.h"

namespace halyard {
namespace {

constexpr double kWindowSeconds = 1;
constexpr int kSlowWindows = 3;
constexpr double kSlowFactor = 2;
constexpr double kLeastGain = 1.25;

}  // namespace

void PaceWatch::Note(const proto::Sharding& sharding, const proto::Tally& tally, double lease_seconds) {
  if (std::exchange(generation_, sharding.generation()) != sharding.generation()) {
    slow_windows_ = 0;
    window_seconds_ = 0;
    paces_.assign(sharding.replicas(), {});
  }
  if (tally.paces_size() != sharding.replicas()) return;
  // A sync shard sees only how late each replica was. The rest of the lease, all of them were at work.
  const double shared_seconds = sharding.async() ? 0 : std::max(0.0, lease_seconds - tally.waiting_seconds());
  for (int replica = 0; replica < sharding.replicas(); ++replica) {
    paces_[replica].set_seconds(paces_[replica].seconds() + shared_seconds + tally.paces(replica).seconds());
    paces_[replica].set_marks(paces_[replica].marks() + tally.paces(replica).marks());
  }
  window_seconds_ += lease_seconds;
  if (window_seconds_ < kWindowSeconds) return;
  const std::optional<Straggler> found = Judge(sharding);
  slow_windows_ = !found ? 0 : suspect_ && suspect_->replica == found->replica ? slow_windows_ + 1 : 1;
  suspect_ = found;
  window_seconds_ = 0;
  paces_.assign(sharding.replicas(), {});
}

std::optional<PaceWatch::Straggler> PaceWatch::Judge(const proto::Sharding& sharding) {
  const auto step_seconds = [](const proto::Tally::Pace& pace) {
    return pace.marks() > 0 ? pace.seconds() / pace.marks() : 0;
  };
  const auto slot_seconds = [&](int replica) { return step_seconds(paces_[replica]) / BuffersOf(sharding, replica); };
  const int slowest = std::ranges::max_element(paces_, {}, step_seconds) - paces_.begin();
  std::vector<double> others;
  for (int replica = 0; replica < sharding.replicas(); ++replica) {
    if (replica != slowest && slot_seconds(replica) > 0) others.push_back(slot_seconds(replica));
  }
  std::ranges::sort(others);
  const double usual = others.empty() ? best_slot_seconds_ : others[(others.size() - 1) / 2];
  const double fastest = others.empty() ? slot_seconds(slowest) : others[0];
  if (best_slot_seconds_ == 0 || fastest < best_slot_seconds_) best_slot_seconds_ = fastest;
  if (usual == 0 || slot_seconds(slowest) < kSlowFactor * usual) return std::nullopt;

  const int rest = others.size();
  // Seconds for one update. The bound on staleness lets only so many pass a slow batch.
  const double now = step_seconds(paces_[slowest]) / (sharding.async() ? max_staleness_ + 1.0 : 1);
  const double without = rest == 0          ? now
                         : sharding.async() ? usual / std::min<double>(rest, max_staleness_ + 1.0)
                                            : usual * DivideUp(sharding.slots(), rest);
  return Straggler{slowest, slot_seconds(slowest) / usual, without * kLeastGain < now};
}

std::optional<PaceWatch::Straggler> PaceWatch::straggler() const {
  return slow_windows_ >= kSlowWindows ? suspect_ : std::nullopt;
}

}  // namespace halyard
