#include "chief/pace.h"

#include "base/testing.h"

namespace halyard {
namespace {

// Leases of one second, in which each replica takes so long for all of its slots in a step.
std::optional<PaceWatch::Straggler> After(int leases, PaceWatch& watch, const std::vector<double>& seconds, int slots,
                                          bool async = false) {
  proto::Sharding sharding;
  sharding.set_replicas(seconds.size());
  sharding.set_slots(slots);
  sharding.set_async(async);
  const auto [fastest, slowest] = std::ranges::minmax(seconds);
  const int steps = 1 / slowest;
  proto::Tally tally;
  tally.set_waiting_seconds(steps * (slowest - fastest));
  for (const double own : seconds) {
    proto::Tally::Pace& pace = *tally.add_paces();
    pace.set_marks(steps);
    pace.set_seconds(steps * (async ? own : own - fastest));
  }
  for (int lease = 0; lease < leases; ++lease) watch.Note(sharding, tally, 1);
  return watch.straggler();
}

TEST(PaceWatch, NamesOnlyAReplicaThatStaysSlow) {
  PaceWatch watch(0);
  EXPECT_FALSE(After(2, watch, {0.01, 0.1, 0.01}, 3));
  EXPECT_FALSE(After(1, watch, {0.01, 0.012, 0.01}, 3));
  EXPECT_FALSE(After(2, watch, {0.01, 0.1, 0.01}, 3));
  const PaceWatch::Straggler slow = After(1, watch, {0.01, 0.1, 0.01}, 3).value();
  EXPECT_EQ(slow.replica, 1);
  EXPECT_NEAR(slow.times_slower, 10, 0.01);
  EXPECT_TRUE(slow.dispensable);
}

TEST(PaceWatch, KeepsOneThatHasMoreSlotsOrStillHelps) {
  PaceWatch uneven(0), helping(0), loose(100), tight(1);
  EXPECT_FALSE(After(5, uneven, {0.02, 0.01}, 3));
  EXPECT_FALSE(After(5, helping, {0.01, 0.022}, 2).value().dispensable);
  EXPECT_FALSE(After(5, loose, {0.01, 0.1}, 2, /*async=*/true).value().dispensable);
  EXPECT_TRUE(After(5, tight, {0.01, 0.1}, 2, /*async=*/true).value().dispensable);
}

TEST(PaceWatch, ComparesALoneReplicaWithItsOwnPast) {
  PaceWatch watch(0);
  EXPECT_FALSE(After(5, watch, {0.01}, 1));
  EXPECT_FALSE(After(3, watch, {0.1}, 1).value().dispensable);
}

}  // namespace
}  // namespace halyard
