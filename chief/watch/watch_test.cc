#include "base/testing.h"
#include "chief/report/summary.h"
#include "chief/watch/bottleneck.h"
#include "chief/watch/live_job.h"

namespace halyard {
namespace {

using testing::HasSubstr;

// Ten steps. Each replica's phases are input, compute, push and pull.
LeaseTimes Lease(const std::vector<PhaseSeconds>& replicas, double ps_seconds, StepConditions conditions = {}) {
  LeaseTimes lease = {.steps = 10, .ps_seconds = ps_seconds, .threads_per_core = 1, .conditions = conditions};
  for (const PhaseSeconds& phases : replicas) {
    lease.replicas.push_back({absl::StrCat("worker ", lease.replicas.size()), phases, /*batches=*/10});
  }
  lease.shards = {{"ps 0", ps_seconds}};
  return lease;
}

Json Verdict(const std::vector<LeaseTimes>& leases) {
  StepProfile profile;
  for (const LeaseTimes& lease : leases) profile.Add(lease);
  return BottleneckFields(profile);
}

TEST(Bottleneck, IsTheLargestPartOfASyncStep) {
  EXPECT_EQ(Verdict({Lease({{7, 2, 0, 1}, {7, 2, 0, 1}}, 0.5)})["bottleneck"], "input");
  EXPECT_EQ(Verdict({Lease({{1, 8, 0, 1}, {1, 8, 0, 1}}, 0.5)})["bottleneck"], "compute");
  EXPECT_EQ(Verdict({Lease({{0, 2, 3, 5}, {0, 2, 3, 5}}, 1)})["bottleneck"], "network");
  EXPECT_EQ(Verdict({Lease({{0, 2, 3, 5}, {0, 2, 3, 5}}, 7)})["bottleneck"], "ps");
}

TEST(Bottleneck, NamesAStragglerAndAccountsForTheWholeStep) {
  const Json verdict = Verdict({Lease({{0, 3, 0, 7}, {0, 9, 0, 1}, {0, 3, 0, 7}}, 0.5)});
  EXPECT_EQ(verdict["step_seconds"],
            Json({{"input", 0}, {"compute", 0.3}, {"network", 0.05}, {"ps", 0.05}, {"straggler", 0.6}}));
  EXPECT_THAT(BottleneckText(verdict),
              testing::StartsWith("bottleneck: straggler, 60% of a 1 s step; worker 1 is slower"));
}

TEST(Bottleneck, BlamesNoOneWorkerIfTheyTakeTurnsAtBeingLate) {
  const LeaseTimes first_late = Lease({{0, 5, 0, 0}, {0, 3, 0, 2}}, 0);
  const LeaseTimes second_late = Lease({{0, 3, 0, 2}, {0, 5, 0, 0}}, 0);
  EXPECT_EQ(Verdict({first_late, first_late})["bottleneck"], "straggler");
  EXPECT_EQ(Verdict({first_late, second_late})["bottleneck"], "compute");
}

TEST(Bottleneck, DoesNotTakeWorkersThatShareACoreForANetwork) {
  LeaseTimes lease = Lease({{0, 2, 0, 8}, {0, 2, 0, 8}, {0, 2, 0, 8}, {0, 2, 0, 8}}, 0.5, {.crowded = true});
  lease.threads_per_core = 4;
  lease.waiting_seconds = 6;
  const Json verdict = Verdict({lease});
  EXPECT_EQ(verdict["bottleneck"], "compute");
  EXPECT_THAT(verdict["advice"], HasSubstr("more threads than cores"));
}

TEST(Bottleneck, CountsTheQueueAtABusyAsyncShardAsThePs) {
  const std::vector<PhaseSeconds> waiting(4, {0, 2, 7, 1});
  EXPECT_EQ(Verdict({Lease(waiting, 9.5, {.async = true})})["bottleneck"], "ps");
  EXPECT_EQ(Verdict({Lease(waiting, 1, {.async = true})})["bottleneck"], "network");
}

TEST(Bottleneck, CountsWaitsForAdmissionAsAnAsyncStragglers) {
  const Json verdict = Verdict({Lease({{0, 2, 0.5, 7.5}, {0, 9, 0.5, 0.5}}, 0.5, {.async = true})});
  EXPECT_EQ(verdict["bottleneck"], "straggler");
  EXPECT_THAT(verdict["advice"], testing::AllOf(HasSubstr("worker 1"), HasSubstr("max_staleness")));
}

TEST(Bottleneck, SaysNothingOfARunWithoutSteps) {
  EXPECT_EQ(Verdict({}), Json::object());
  EXPECT_EQ(Verdict({Lease({{0, 0, 0, 0}}, 0)}), Json::object());
  EXPECT_EQ(BottleneckText(Json::object()), "");
}

TEST(LiveJob, StopsOnlyATrialThatRuns) {
  LiveJob live;
  EXPECT_REFUSED(live.StopTrial(0), "not running");
  live.NoteStudy({.trials = 5, .running = {3, 4}});
  EXPECT_REFUSED(live.StopTrial(2), "trial 2 is not running");
  ASSERT_OK(live.StopTrial(3));
  EXPECT_TRUE(absl::IsAborted(live.CheckTrial(3)));
  EXPECT_OK(live.CheckTrial(4));
}

}  // namespace
}  // namespace halyard
