// One failure at a time, and what the run does about it. chaos_test.cc mixes them at random.
#include <csignal>

#include "base/clock.h"
#include "storage/checkpoint_store.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;
using testing::Not;

class Faults : public EndToEnd {
 protected:
  void Kill(const std::string& name, const std::string& role, int index, int signal = SIGKILL) const {
    pid_t pid = 0;
    ASSERT_TRUE(Eventually([&] { return (pid = PidOf(name, role, index)) > 0; }));
    kill(pid, signal);
  }

  void StartHost(const std::string& cluster, const std::string& role, int index) {
    hosts_[absl::StrCat(role, index)] = Start(role, {cluster, absl::StrCat("--index=", index)});
  }

  std::string StartHosts(int ps, int workers, const Json& more = Json::object()) {
    const std::string cluster = ExternalCluster(ps, workers, more);
    for (int index = 0; index < ps; ++index) StartHost(cluster, "ps", index);
    for (int index = 0; index < workers; ++index) StartHost(cluster, "worker", index);
    return cluster;
  }

  // Plays the kernel of a machine with little memory: kills the role whenever it maps a large model's variables.
  std::jthread KillWhenLarge(const std::string& role) const {
    return std::jthread([this, role](const std::stop_token& stop) {
      for (; !stop.stop_requested(); SleepSeconds(0.001)) {
        const pid_t pid = PidOf("out", role, 0);
        if (pid > 0 && MemoryOf(pid, "RssShmem") > 8 << 20) kill(pid, SIGKILL);
      }
    });
  }

  std::map<std::string, std::unique_ptr<Process>> hosts_;
};

constexpr char kLarge[] = "model.layers.hidden.dense.units=100000";

TEST_F(Faults, AKilledWorkersSlotsMoveWithNoRollbackAndItJoinsAgain) {
  for (const std::string transport : {"shared_memory", "grpc"}) {
    const auto chief = Start("halyard", Job(transport, {LocalCluster(2, 2, {{"transport", transport}}), kEndless}));
    ASSERT_TRUE(Advances(transport));
    Kill(transport, "worker", 1);
    ASSERT_TRUE(Says(*chief, " joins"));
    ASSERT_TRUE(Advances(transport));
    EXPECT_THAT(chief->Output(),
                testing::AllOf(testing::ContainsRegex("lost worker 1 .*going on from step [0-9]+ with 1 worker"),
                               Not(HasSubstr("recovering"))));
    ExpectUndisturbedSoFar(*chief, transport, 2);
    EXPECT_EQ(ReadJson(transport + "/result.json")["recoveries"], 1) << chief->Output();
  }
}

TEST_F(Faults, AKilledPsResumesFromTheLastCheckpoint) {
  const auto chief = Start("halyard", Job("out", {LocalCluster(2, 2), kEndless, "checkpoint.every_steps=50"}));
  ASSERT_TRUE(Reaches("out", 200));
  Kill("out", "ps", 0);
  ASSERT_TRUE(Says(*chief, "recovering from the checkpoint of step"));
  ASSERT_TRUE(Reaches("out", StepOf("out") + 100));
  ExpectUndisturbedSoFar(*chief, "out", 2);
}

TEST_F(Faults, AFrozenWorkerOfALocalLaunchIsReplaced) {
  const auto chief = Start("halyard", Job("out", {LocalCluster(2, 2), kEndless, "checkpoint.every_steps=50"}));
  ASSERT_TRUE(Advances("out"));
  Kill("out", "worker", 0, SIGSTOP);
  ASSERT_TRUE(Says(*chief, "lost worker 0"));
  ASSERT_TRUE(Says(*chief, " joins"));
  ExpectUndisturbedSoFar(*chief, "out", 2);
}

// The model is large enough that the others are in the middle of sending to it.
TEST_F(Faults, APsThatStaysFrozenHoldsNoOtherRoleUp) {
  const Words large = {"model.layers.hidden.dense.units=20000"};
  const std::string cluster = StartHosts(2, 2, {{"transport", "grpc"}});
  const auto chief = Start("halyard", Job("out", {cluster, kEndless, large[0], "checkpoint.every_steps=2"}));
  ASSERT_TRUE(Advances("out"));
  hosts_["ps0"]->Signal(SIGSTOP);
  ASSERT_TRUE(Says(*chief, "going on with 1 ps"));
  ASSERT_TRUE(Reaches("out", StepOf("out") + 3));
  ExpectUndisturbedSoFar(*chief, "out", 2, large);
  for (const char* name : {"ps1", "worker0", "worker1"}) EXPECT_EQ(hosts_[name]->Wait(), 1);
}

TEST_F(Faults, AWorkerThatStaysSlowLosesItsSlotsToASpareOrTheOthers) {
  for (const int workers : {3, 2}) {
    const std::string name = absl::StrCat("of", workers);
    const auto chief = Start("halyard", Job(name, {LocalCluster(1, workers), kEndless, "training.slots=2"}));
    ASSERT_TRUE(Advances(name));
    {
      const Throttle slow(PidOf(name, "worker", 1));
      ASSERT_TRUE(Says(*chief, "and is set aside"));
      if (workers == 3) {
        ASSERT_TRUE(Says(*chief, " joins"));
      }
      ASSERT_TRUE(Advances(name));
    }
    EXPECT_THAT(chief->Output(), testing::ContainsRegex("worker 1 at [^ ]* is [0-9.]+ times slower"));
    ExpectUndisturbedSoFar(*chief, name, 2);
  }
}

TEST_F(Faults, AnInterruptedOrKilledChiefResumesEvenPastADamagedCheckpoint) {
  const Words words = Job("out", {LocalCluster(2, 2), kEndless, "checkpoint.every_steps=40"});
  int64_t step = 0;
  for (const int signal : {SIGINT, SIGKILL, SIGTERM}) {
    const auto chief = Start("halyard", words);
    ASSERT_TRUE(Reaches("out", StepOf("out") + 120));
    chief->Signal(signal);
    EXPECT_EQ(chief->Wait(), signal == SIGKILL ? 128 + SIGKILL : 1);
    step = CheckpointStore(folder_ / "out").Steps().back();
    if (signal == SIGKILL) continue;
    EXPECT_EQ(ReadJson("out/result.json")["status"], "interrupted");
    EXPECT_EQ(ReadJson("out/result.json")["steps"], step);
  }
  WriteTestFile(CheckpointStore(folder_ / "out").FolderOf(step) / "state.sst", "cut short");
  const auto chief = Start("halyard", words);
  ASSERT_TRUE(Says(*chief, "going back to the checkpoint of step"));
  ASSERT_TRUE(Reaches("out", step + 40));
  ExpectUndisturbedSoFar(*chief, "out", 2);
}

TEST_F(Faults, HostsOutliveTheirChiefAndARunOutlivesItsHostsUntilTheyReturn) {
  const std::string cluster = StartHosts(2, 2);
  const Words words = Job("out", {cluster, kEndless, "checkpoint.every_steps=40"});
  auto chief = Start("halyard", words);
  ASSERT_TRUE(Reaches("out", 120));
  hosts_.erase("ps0");
  hosts_.erase("worker1");
  chief.reset();
  chief = Start("halyard", words);
  ASSERT_TRUE(Says(*chief, "going on with 1 ps and 1 worker"));
  StartHost(cluster, "worker", 1);
  ASSERT_TRUE(Says(*chief, " joins"));
  StartHost(cluster, "ps", 0);
  ASSERT_TRUE(Says(*chief, "a ps is back"));
  ASSERT_TRUE(Reaches("out", StepOf("out") + 100));
  ExpectUndisturbedSoFar(*chief, "out", 2);
  for (const auto& [name, host] : hosts_) EXPECT_EQ(host->Wait(), 1) << host->Output();
}

TEST_F(Faults, APreemptedHostIsRelievedFirstAndNoStepIsLost) {
  const std::string cluster = StartHosts(1, 2);
  const auto chief = Start("halyard", Job("out", {cluster, kEndless, "checkpoint.every_seconds=1000"}));
  for (const std::string role : {"worker", "ps"}) {
    ASSERT_TRUE(Advances("out"));
    hosts_[role + "0"]->Signal(SIGTERM);
    EXPECT_EQ(hosts_[role + "0"]->Wait(), 1);
    EXPECT_THAT(hosts_[role + "0"]->Output(), HasSubstr("left the job"));
    StartHost(cluster, role, 0);
  }
  ASSERT_TRUE(Advances("out"));
  // As a scheduler does, to all at once.
  const int64_t reached = StepOf("out");
  for (const auto& [name, host] : hosts_) host->Signal(SIGTERM);
  ExpectUndisturbedSoFar(*chief, "out", 2);
  EXPECT_GE(ReadJson("out/result.json")["steps"], reached);
  EXPECT_EQ(ReadJson("out/result.json")["recoveries"], 0) << chief->Output();
}

TEST_F(Faults, ARoleThatAlwaysDiesEndsTheJobWithHowItDied) {
  const std::jthread killer = KillWhenLarge("worker");
  const Finished run = Halyard(Job("out", {LocalCluster(1, 1), kLarge}));
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output,
              testing::ContainsRegex("error: lost worker 0 at [^ ]* \\(Killed\\) 5 times with no progress"));
  EXPECT_EQ(ReadJson("out/result.json")["status"], "failed");
}

TEST_F(Faults, ATrialThatKillsItsPsFailsAloneAndItsNeighboursAreNotBlamed) {
  const std::jthread killer = KillWhenLarge("ps");
  const Finished run = Halyard(Job("out", {LocalCluster(1, 3), "training.epochs=8", R"(tune={"max_trials": 4,
      "scheduler": {"successive_halving": {"min_epochs": 8}},
      "space": {"model.layers.hidden.dense.units": {"choice": [16, 24, 100000, 32]}}})"}));
  ASSERT_EQ(run.status, 0) << run.output;
  const Json result = ReadJson("out/result.json");
  ASSERT_EQ(result["trials"].size(), 4);
  for (const Json& trial : result["trials"]) {
    EXPECT_EQ(trial["status"], trial["parameters"].front() == 100000 ? "failed" : "done") << run.output;
  }
}

TEST_F(Faults, SixteenAsyncWorkersCannotSwampASlowPs) {
  constexpr int64_t kModelBytes = 400 * 1024 * 4;
  const auto chief =
      Start("halyard", Job("out", {LocalCluster(1, 16, {{"transport", "grpc"}}), kEndless, "training.mode=async",
                                   "training.max_staleness=1000", "model.layers.hidden.dense.units=1024",
                                   "data.validation=null", "checkpoint.every_seconds=1000"}));
  ASSERT_TRUE(Reaches("out", 200));
  const pid_t ps = PidOf("out", "ps", 0);
  const int64_t before = MemoryOf(ps, "VmHWM");
  {
    const Throttle slow(ps);
    ASSERT_TRUE(Reaches("out", StepOf("out") + 300));
  }
  // Three more gradients for each worker, where a backlog would be hundreds.
  if (std::getenv("ASAN_OPTIONS") == nullptr) {
    EXPECT_LT(MemoryOf(ps, "VmHWM") - before, 3 * 16 * kModelBytes);
  }
  chief->Signal(SIGTERM);
  EXPECT_EQ(chief->Wait(), 1);
  EXPECT_EQ(ReadJson("out/result.json")["recoveries"], 0) << chief->Output();
}

TEST_F(Faults, CheckpointCommandsAreSafeBesideAJobThatKeepsReplacingThem) {
  const auto chief =
      Start("halyard", Job("out", {LocalCluster(1, 1), kEndless, "checkpoint.every_steps=1", "checkpoint.keep=1"}));
  ASSERT_TRUE(Eventually([&] { return !CheckpointStore(folder_ / "out").Steps().empty(); }));
  for (int round = 0; round < 5; ++round) {
    for (const Words& words :
         std::vector<Words>{{"list"}, {"show"}, {"verify"}, {"export", "--out=model.safetensors"}}) {
      Words command = {"ckpt", words[0], "out"};
      command.insert(command.end(), words.begin() + 1, words.end());
      const Finished run = Halyard(command);
      EXPECT_EQ(run.status, 0) << run.output;
    }
  }
  ExpectUndisturbedSoFar(*chief, "out", 1);
}

}  // namespace
}  // namespace halyard
