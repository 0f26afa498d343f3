#include <csignal>

#include "storage/checkpoint_store.h"
#include "tests/harness.h"

namespace halyard {
namespace {

class Faults : public EndToEnd {
 protected:
  // Long enough to be caught in mid-run on any machine, since its checkpoints alone take a while.
  static Words Settings(const std::string& cluster) {
    return {cluster, "training.epochs=80", "checkpoint.every_steps=40"};
  }

  bool Reaches(const std::string& name, int64_t step) const {
    return Eventually([&] {
      const std::vector<int64_t> steps = CheckpointStore(folder_ / name).Steps();
      return !steps.empty() && steps.back() >= step;
    });
  }

  void Kill(const std::string& name, const std::string& role, int index, int signal = SIGKILL) const {
    pid_t pid = 0;
    ASSERT_TRUE(Eventually([&] { return (pid = PidOf(name, role, index)) > 0; }));
    kill(pid, signal);
  }

  void ExpectUndisturbedResult(const std::string& name) {
    const Json calm = Train("calm", Settings(LocalCluster(1, 2)));
    EXPECT_EQ(ReadJson(name + "/result.json")["metrics"], calm["metrics"]);
    EXPECT_TRUE(Identical("calm", name));
  }
};

TEST_F(Faults, KilledWorkersAndPsChangeNothing) {
  for (const std::string transport : {"shared_memory", "grpc"}) {
    const auto chief = Start("halyard", Job(transport, Settings(LocalCluster(2, 2, {{"transport", transport}}))));
    ASSERT_TRUE(Reaches(transport, 80));
    Kill(transport, "worker", 1);
    ASSERT_TRUE(Reaches(transport, 800));
    Kill(transport, "ps", 0);
    ASSERT_EQ(chief->Wait(), 0) << chief->Output();
    EXPECT_EQ(ReadJson(transport + "/result.json")["recoveries"], 2) << chief->Output();
    ExpectUndisturbedResult(transport);
  }
}

TEST_F(Faults, AFrozenWorkerIsReplaced) {
  const auto chief = Start("halyard", Job("out", Settings(LocalCluster(2, 2))));
  ASSERT_TRUE(Reaches("out", 80));
  Kill("out", "worker", 0, SIGSTOP);
  ASSERT_EQ(chief->Wait(), 0) << chief->Output();
  EXPECT_THAT(chief->Output(), testing::HasSubstr("lost worker 0"));
  ExpectUndisturbedResult("out");
}

TEST_F(Faults, AnInterruptedOrKilledChiefResumesEvenPastADamagedCheckpoint) {
  const Words words = Job("out", Settings(LocalCluster(2, 2)));
  int64_t step = 0;
  for (const int signal : {SIGINT, SIGKILL, SIGTERM}) {
    const auto chief = Start("halyard", words);
    ASSERT_TRUE(Reaches("out", step + 80));
    chief->Signal(signal);
    EXPECT_EQ(chief->Wait(), signal == SIGKILL ? 128 + SIGKILL : 1);
    step = CheckpointStore(folder_ / "out").Steps().back();
    if (signal == SIGKILL) continue;
    EXPECT_EQ(ReadJson("out/result.json")["status"], "interrupted");
    EXPECT_EQ(ReadJson("out/result.json")["steps"], step);
  }
  WriteTestFile(CheckpointStore(folder_ / "out").FolderOf(step) / "state.sst", "cut short");
  EXPECT_THAT(Halyard(words).output, testing::HasSubstr("going back to the checkpoint of step"));
  ExpectUndisturbedResult("out");
}

TEST_F(Faults, HostsOutliveTheirChiefAndARunOutlivesItsHosts) {
  const std::string cluster = ExternalCluster(2, 2);
  std::vector<std::unique_ptr<Process>> hosts;
  for (const char* role : {"ps", "worker"}) {
    for (const char* index : {"--index=0", "--index=1"}) hosts.push_back(Start(role, {cluster, index}));
  }
  auto chief = Start("halyard", Job("out", Settings(cluster)));
  ASSERT_TRUE(Reaches("out", 80));
  chief.reset();
  chief = Start("halyard", Job("out", Settings(cluster)));
  ASSERT_TRUE(Reaches("out", 800));
  hosts[0].reset();
  hosts[3].reset();
  ASSERT_EQ(chief->Wait(), 0) << chief->Output();
  EXPECT_THAT(chief->Output(), testing::HasSubstr("going on with 1 ps and 1 worker"));
  EXPECT_EQ(hosts[1]->Wait() + hosts[2]->Wait(), 0);
  ExpectUndisturbedResult("out");
}

}  // namespace
}  // namespace halyard
