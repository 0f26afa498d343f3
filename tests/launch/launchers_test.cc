// Roles that a launcher tells apart by their environment. tests/counterparts has the real launchers.
#include <set>
#include <sstream>

#include "base/clock.h"
#include "base/json_lines.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

class Launchers : public EndToEnd {
 protected:
  std::string NewAddress() {
    int port = 0;
    do {
      ListenOnAnyPort(port);
    } while (!ports_.insert(port).second);
    return absl::StrCat("localhost:", port);
  }

  Json NewAddresses(int count) {
    Json addresses = Json::array();
    while (addresses.size() < count) addresses.push_back(NewAddress());
    return addresses;
  }

  Process& StartTask(Json config, const std::string& type, const Json& index, const Words& words) {
    config["task"] = {{"type", type}, {"index", index}};
    return *roles_.emplace_back(Start("halyard", words, {"TF_CONFIG=" + JsonText(config)}));
  }

  void StartAll(const Json& config, const Words& words) {
    for (const auto& [type, tasks] : config["cluster"].items()) {
      for (size_t index = 0; index < tasks.size(); ++index) StartTask(config, type, absl::StrCat(index), words);
    }
  }

  void ExpectAllExit(int status) {
    for (const auto& role : roles_) EXPECT_EQ(role->Wait(), status) << role->Output();
    roles_.clear();
  }

  std::vector<Json> Evaluations(const std::string& name) const {
    std::vector<Json> records;
    EXPECT_OK(JsonLines::Read(folder_ / name / "evaluations.jsonl", [&](const Json& record) {
      records.push_back(record);
      return absl::OkStatus();
    }));
    return records;
  }

  std::set<int> ports_;
  std::vector<std::unique_ptr<Process>> roles_;
};

TEST_F(Launchers, AMasterOrWorkerZeroLeadsAndTrains) {
  Train("local", {LocalCluster(1, 2)});
  const std::map<std::string, Json> forms = {
      {"master", {{"master", NewAddresses(1)}, {"ps", NewAddresses(1)}, {"worker", NewAddresses(1)}}},
      {"mirrored", {{"worker", NewAddresses(2)}}},
      {"map", {{"ps", {{"0", NewAddress()}}}, {"worker", {{"1", NewAddress()}, {"0", NewAddress()}}}}}};
  for (const auto& [name, cluster] : forms) {
    // Only over gRPC do others reach the leader's shard through the chief's port.
    StartAll({{"cluster", cluster}, {"model_dir", name}, {"transport", "grpc"}}, {"run", "--job=job.json"});
    ExpectAllExit(0);
    EXPECT_TRUE(Identical("local", name)) << name;
    EXPECT_EQ(PidOf(name, "worker", name == "master" ? 1 : 0), PidOf(name, "chief", 0)) << name;
  }
}

TEST_F(Launchers, ALeaderThatTrainsIsInterruptedOrKilledLikeAnyChief) {
  const Json config = {{"cluster", {{"worker", NewAddresses(2)}}}};
  const Words words = Job("out", {kEndless, "checkpoint.every_steps=20"});
  Process& other = StartTask(config, "worker", 1, words);
  Process& first = StartTask(config, "worker", 0, words);
  ASSERT_TRUE(Reaches("out", 41)) << first.Output();
  first.Signal(SIGKILL);
  first.Wait();
  Process& second = StartTask(config, "worker", 0, words);
  ASSERT_TRUE(Reaches("out", StepOf("out") + 41)) << second.Output();
  ExpectUndisturbedSoFar(second, "out", 2);
  EXPECT_EQ(other.Wait(), 1);
}

TEST_F(Launchers, EveryRoleHearsOfABadJobFromALeaderThatTrains) {
  const Json config = {{"cluster", {{"worker", NewAddresses(2)}}}};
  ASSERT_TRUE(Says(StartTask(config, "worker", 1, Job("out")), "waiting up to"));
  StartTask(config, "worker", 0, Job("out", {"training.epohcs=1"}));
  ExpectAllExit(2);
}

TEST_F(Launchers, DynamicWorkersFindTheLeaderThroughThePsAndJoinLate) {
  const Json ps = NewAddresses(2);
  const Words words = Job("out", {kEndless, "topology.workers=3"});
  const auto start_worker = [&](int index) -> Process& {
    const Json view = {{"worker", {{absl::StrCat(index), NewAddress()}}}, {"ps", ps}};
    return StartTask({{"sparseCluster", view}}, "worker", index, words);
  };
  start_worker(1);
  for (int index = 0; index < 2; ++index) {
    StartTask({{"sparseCluster", {{"worker", Json::object()}, {"ps", Json::array({ps[index]})}}}}, "ps", index, words);
  }
  Process& leader = start_worker(0);
  ASSERT_TRUE(Advances("out")) << leader.Output();
  start_worker(7);
  ASSERT_TRUE(Eventually([&] {
    return testing::Value(leader.Output(), testing::ContainsRegex("worker 7 at localhost:[0-9]+ joins"));
  })) << leader.Output();
  ASSERT_TRUE(Advances("out"));
  ExpectUndisturbedSoFar(leader, "out", 3);
  ExpectAllExit(1);
}

TEST_F(Launchers, ARoleThatCanFindNobodySaysSoAtOnce) {
  const Json nothing = {{"sparseCluster", {{"worker", Json::object()}, {"ps", Json::array()}}}};
  const Json alone = {{"sparseCluster", {{"worker", {{"3", NewAddress()}}}}}};
  const Json pair = {{"cluster", {{"worker", NewAddresses(2)}}}};
  for (const auto& [config, type, index, message] : {std::tuple{nothing, "chief", 0, "leave out the Chief"},
                                                     {nothing, "evaluator", 0, "give --job_dir"},
                                                     {alone, "worker", 3, "cannot find the others"},
                                                     {pair, "worker", 2, "has no worker 2"},
                                                     {pair, "wroker", 0, "did you mean \"worker\""},
                                                     {Json::object(), "ps", 0, "there is no cluster"}}) {
    Process& role = StartTask(config, type, index, {"run", "--job=job.json"});
    EXPECT_EQ(role.Wait(), 2);
    EXPECT_THAT(role.Output(), HasSubstr(message));
  }
}

TEST_F(Launchers, AnEvaluatorInOrOutsideTheClusterScoresTheLastCheckpointAsTheRunDoes) {
  Train("local", {LocalCluster(0, 1)});
  for (const std::string name : {"in", "outside"}) {
    Json config = {{"cluster", {{"chief", NewAddresses(1)}, {"worker", NewAddresses(1)}}}};
    if (name == "in") config["cluster"]["evaluator"] = NewAddresses(1);
    StartTask(config, "chief", 0, Job(name));
    Process& evaluator = StartTask(config, "evaluator", 0, Job(name));
    ASSERT_TRUE(Says(evaluator, "joined the chief"));
    StartTask(config, "worker", 0, Job(name));
    EXPECT_TRUE(Says(evaluator, "evaluator 0: step 64  val_loss"));
    ExpectAllExit(0);
    EXPECT_TRUE(Identical("local", name));
    ASSERT_FALSE(Evaluations(name).empty());
    EXPECT_EQ(Evaluations(name).back()["val_loss"], ReadJson(name + "/result.json")["metrics"]["val_loss"]);
  }
}

TEST_F(Launchers, AnEvaluatorScoresWhileTrainingGoesOnAndMayDieOrHang) {
  const Json config = {{"cluster", {{"worker", NewAddresses(1)}}}};
  const Words words = Job("out", {kEndless, "checkpoint.every_steps=10", "checkpoint.keep=1"});
  Process& leader = StartTask(config, "worker", 0, words);
  for (const int signal : {SIGKILL, SIGSTOP}) {
    const size_t before = Evaluations("out").size();
    Process& evaluator = StartTask(config, "evaluator", 0, words);
    ASSERT_TRUE(Eventually([&] { return Evaluations("out").size() >= before + 3; })) << leader.Output();
    evaluator.Signal(signal);
    ASSERT_TRUE(Reaches("out", StepOf("out") + 50));
  }
  roles_.back().reset();
  ExpectUndisturbedSoFar(leader, "out", 1);
  EXPECT_EQ(ReadJson("out/result.json")["recoveries"], 0);
}

TEST_F(Launchers, AnEvaluatorWithNoClusterFindsTheChiefInTheJobFolder) {
  Process& evaluator = StartTask({{"model_dir", "out"}}, "evaluator", 0, {"run"});
  const auto chief = Start("halyard", Job("out", {LocalCluster(0, 1), kEndless, "checkpoint.every_steps=10"}));
  EXPECT_TRUE(Says(evaluator, "val_accuracy"));
  chief->Signal(SIGTERM);
  ExpectAllExit(1);
}

TEST_F(Launchers, RanksTakeTheirRolesFromTheTopologyOrAClusterFile) {
  Train("local", {LocalCluster(1, 2)});
  const std::map<std::string, Words> forms = {{"topology", {"topology.ps=1", "topology.workers=2"}},
                                              {"file", {ExternalCluster(1, 2)}}};
  for (const auto& [name, more] : forms) {
    const std::string chief = NewAddress();
    for (int rank = 3; rank >= 0; --rank) {
      roles_.push_back(
          Start("halyard", Job(name, more),
                {"SLURM_STEP_NUM_TASKS=4", absl::StrCat("SLURM_PROCID=", rank), "HALYARD_CHIEF=" + chief}));
    }
    const pid_t ps = roles_[2]->pid();
    ExpectAllExit(0);
    EXPECT_TRUE(Identical("local", name));
    EXPECT_EQ(PidOf(name, "ps", 0), ps);
  }
  EXPECT_THAT(Halyard(Job("out", {ExternalCluster(1, 2), "--rank=4"})).output, HasSubstr("needs ranks 0 to 3"));
}

TEST_F(Launchers, ALateRankStillHearsOfABadJob) {
  const Words environment = {"SLURM_STEP_NUM_TASKS=2", "HALYARD_CHIEF=" + NewAddress()};
  for (const char* rank : {"SLURM_PROCID=0", "SLURM_PROCID=1"}) {
    if (!roles_.empty()) SleepSeconds(3);
    roles_.push_back(Start("halyard", Job("out", {"training.epohcs=1", "--wait_seconds=10"}),
                           {rank, environment[0], environment[1]}));
  }
  ExpectAllExit(2);
}

TEST_F(Launchers, EveryCommandHasShortHelpWithAnExample) {
  EXPECT_THAT(Halyard({"--version"}).output, testing::MatchesRegex("halyard [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  std::vector<Words> commands = {{}, {"launch", "ssh"}, {"launch", "kubernetes"}, {"ps"}, {"worker"}, {"evaluator"}};
  std::istringstream overview(Halyard({"--help"}).output);
  for (std::string line; std::getline(overview, line);) {
    if (line.starts_with("  ") && line[2] != ' ') commands.push_back({line.substr(2, line.find_first_of(" ,", 2) - 2)});
  }
  EXPECT_GT(commands.size(), 12);
  for (Words& words : commands) {
    words.emplace_back("--help");
    const Finished help = Halyard(words);
    EXPECT_EQ(help.status, 0) << help.output;
    EXPECT_THAT(help.output, testing::AllOf(testing::StartsWith("usage: halyard"), HasSubstr("\nexample: ")));
    EXPECT_LE(std::ranges::count(help.output, '\n'), 25) << help.output;
  }
}

}  // namespace
}  // namespace halyard
