#include "chief/sizing.h"

#include "base/testing.h"
#include "job/cluster.h"

namespace halyard {
namespace {

proto::Job Study(int max_trials) {
  proto::Job job;
  job.mutable_tune()->set_max_trials(max_trials);
  return job;
}

// Trials at once, and each one's ps and workers.
std::tuple<int, int, int> Split(proto::Job job, int ps, int workers) {
  EXPECT_OK(FitTopology(LocalCluster(ps, workers), job));
  return {job.tune().parallel_trials(), job.topology().ps(), job.topology().workers()};
}

TEST(Sizing, AStudySplitsTheClusterSoThatEveryWorkerIsBusy) {
  EXPECT_EQ(Split(Study(27), 2, 2), std::tuple(2, 1, 1));
  EXPECT_EQ(Split(Study(27), 1, 8), std::tuple(8, 1, 1));
  EXPECT_EQ(Split(Study(2), 4, 8), std::tuple(2, 2, 4));
  EXPECT_EQ(Split({}, 0, 3), std::tuple(0, 0, 3));
}

TEST(Sizing, ATopologyThatCanNeverFitIsRefused) {
  proto::Job job;
  job.mutable_topology()->set_workers(3);
  EXPECT_REFUSED(FitTopology(LocalCluster(1, 2), job), "topology.workers is 3, but the cluster has 2 workers");
}

TEST(Sizing, ALocalClusterFillsTheMachineWithoutOversubscribingIt) {
  proto::Job job;
  job.mutable_training()->set_batch_size(128);
  const proto::Cluster cluster = ClusterFor(job, 16);
  ASSERT_EQ(cluster.cluster().worker_size(), 4);
  ASSERT_OK(FitTopology(cluster, job));
  std::vector<proto::Hello> workers(4);
  for (proto::Hello& worker : workers) worker.set_cores(16);
  EXPECT_EQ(ThreadsPerReplica(job, workers, 1e9), 4);
  EXPECT_EQ(ThreadsPerReplica(job, workers, 1e4), 1);
  EXPECT_EQ(ClusterFor(Study(27), 16).cluster().worker_size(), 16);
}

TEST(Sizing, WorkersThatAreBoundToCoresOfTheirOwnUseThemAll) {
  proto::Job job;
  job.mutable_topology()->set_workers(2);
  std::vector<proto::Hello> workers(2);
  for (proto::Hello& worker : workers) worker.set_cores(8);
  workers[1].set_core_set("other");
  EXPECT_EQ(ThreadsPerReplica(job, workers, 1e9), 8);
}

TEST(Sizing, RanksFollowTheTopology) {
  // The ps, the workers, and whether rank 0 is one of those.
  const auto split = [](proto::Job job, int ps, int workers, int ranks) {
    if (workers > 0) job.mutable_topology()->set_workers(workers);
    if (ps > 0) job.mutable_topology()->set_ps(ps);
    const proto::Cluster cluster = ClusterOfRanks(job, ranks, {"node", 1});
    EXPECT_EQ(ProcessesOf(cluster).size(), ranks);
    return std::tuple(CountOf(cluster, Role::kPs), CountOf(cluster, Role::kWorker), cluster.has_leading_worker());
  };
  EXPECT_EQ(split({}, 0, 0, 5), std::tuple(0, 5, true));
  EXPECT_EQ(split({}, 2, 0, 5), std::tuple(2, 3, true));
  EXPECT_EQ(split({}, 2, 2, 5), std::tuple(2, 2, false));
  EXPECT_EQ(split({}, 2, 2, 4), std::tuple(2, 2, true));
  EXPECT_EQ(split({}, 9, 2, 3), std::tuple(2, 1, true));
  EXPECT_EQ(split(Study(27), 1, 1, 5), std::tuple(2, 2, false));
}

TEST(Sizing, ADynamicClusterIsSizedByTheJobAlone) {
  const proto::Cluster cluster = ParseTfConfig(R"({"sparseCluster": {"worker": {"0": "a:1"}}})", "/").value();
  const auto workers = [&](proto::Job job) {
    EXPECT_OK(FitTopology(cluster, job));
    return job.topology().workers();
  };
  proto::Job job;
  job.mutable_training()->set_batch_size(128);
  EXPECT_EQ(workers(job), 4);
  job.mutable_topology()->set_workers(20);
  EXPECT_EQ(workers(job), 20);
}

}  // namespace
}  // namespace halyard
