// Kills, preempts and pauses random roles at random moments. A seed decides the kind of job, the cluster and the
// faults. HALYARD_CHAOS_SEEDS=N runs that many seeds, and some of those past the first few pause a role until it counts
// as lost.
#include <csignal>

#include "absl/strings/numbers.h"
#include "base/clock.h"
#include "base/random.h"
#include "storage/checkpoint_store.h"
#include "tests/harness.h"

namespace halyard {
namespace {

constexpr int kFewSeeds = 4;
constexpr int kFaults = 8;

int Seeds() {
  int seeds = 0;
  return absl::SimpleAtoi(absl::NullSafeStringView(std::getenv("HALYARD_CHAOS_SEEDS")), &seeds) ? seeds : kFewSeeds;
}

class Chaos : public EndToEnd, public testing::WithParamInterface<int> {
 protected:
  int Pick(int choices) { return RandomBits(GetParam(), draws_++) % choices; }
  static bool UsesGrpc() { return GetParam() % 2 == 1; }

  // Runs the job "out" to its end through the faults, restarting roles as a scheduler would.
  void Endure(int workers, Words settings) {
    const int ps = Pick(4);
    const bool local = Pick(2) == 0;
    const Json transport = {{"transport", UsesGrpc() ? "grpc" : "automatic"}};
    const std::string cluster = local ? LocalCluster(ps, workers, transport) : ExternalCluster(ps, workers, transport);
    settings.insert(settings.end(),
                    {cluster, Pick(2) == 0 ? "checkpoint.every_seconds=0.02" : "checkpoint.every_steps=97"});
    roles_.push_back({"chief", 0, Job("out", settings)});
    for (const auto& [role, count] : {std::pair{"ps", ps}, {"worker", workers}}) {
      for (int index = 0; index < count; ++index) {
        roles_.push_back({role, index, local ? Words() : Words{role, cluster, absl::StrCat("--index=", index)}});
      }
    }
    story_ = absl::StrCat(ps, " ps, ", workers, " workers, ", local ? "local, " : "external, ", JsonText(transport));
    int faults = 0;
    for (const Stopwatch waited; !Done(); Supervise(0.01)) {
      ASSERT_LT(waited.Seconds(), 200) << "it hangs\n" << Story();
      if (faults < kFaults && (faults > 0 || Exists(folder_ / "out/job.json"))) {
        Supervise(Pick(faults == 0 ? 20 : 200) * 0.001);
        faults += Strike();
      }
    }
    EXPECT_GT(faults, 0);
    RecordProperty("faults", faults);
    roles_[0].process->Wait();
    ASSERT_EQ(ReadJson("out/result.json")["status"], "done") << Story();
    RecordProperty("recoveries", ReadJson("out/result.json")["recoveries"].get<int>());
    for (Role& role : roles_) role.process.reset();
  }

  std::string Story() const { return story_ + "\n" + (roles_[0].process ? roles_[0].process->Output() : ""); }

  int draws_ = 0;

 private:
  struct Role {
    std::string name;
    int index;
    // Empty if the chief starts it.
    Words words;
    std::unique_ptr<Process> process;
  };

  bool Done() const {
    return ReadJsonFile(folder_ / "out/result.json").value_or(Json::object()).value("status", "interrupted") !=
           "interrupted";
  }

  void Supervise(double seconds) {
    const Stopwatch waited;
    do {
      for (Role& role : roles_) {
        if (role.words.empty() || (role.process && (role.process->Running() || Done()))) continue;
        if (role.process && role.name == "chief") story_ += "\n" + role.process->Output();
        role.process = Start("halyard", role.words);
      }
      SleepSeconds(0.002);
    } while (waited.Seconds() < seconds);
  }

  bool Strike() {
    const Role& role = roles_[Pick(roles_.size())];
    const bool own = role.process != nullptr;
    if (Done() || (own && !role.process->Running())) return false;
    const pid_t pid = own ? role.process->pid() : PidOf("out", role.name, role.index);
    // roles.json may still list the children of a chief that is gone.
    std::error_code gone;
    if (std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/cwd"), gone) != folder_) return false;
    const int signal = std::array{SIGKILL, SIGKILL, SIGKILL, SIGTERM, SIGSTOP}[Pick(5)];
    absl::StrAppend(&story_, "\n", strsignal(signal), ": ", role.name, " ", role.index);
    kill(pid, signal);
    if (signal != SIGSTOP) return true;
    Supervise(GetParam() >= kFewSeeds && Pick(8) == 0 ? 11 : Pick(300) * 0.001);
    if (std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/cwd"), gone) == folder_) kill(pid, SIGCONT);
    return true;
  }

  std::vector<Role> roles_;
  std::string story_;
};

TEST_P(Chaos, ASyncRunEndsBitIdentical) {
  const int workers = 1 + Pick(3);
  // Steps over gRPC are far slower, and those after the last fault prove little.
  Words settings = {UsesGrpc() ? "training.epochs=10" : "training.epochs=60",
                    absl::StrCat("training.slots=", 1 + Pick(4))};
  if (Pick(2) == 0) settings.emplace_back("optimizer.global_clipnorm=0.5");
  if (Pick(2) == 0) settings.emplace_back(R"(model.layers.drop={"name": "drop", "batch_normalization": {}})");
  ASSERT_NO_FATAL_FAILURE(Endure(workers, settings));
  settings.push_back(LocalCluster(1, 1));
  EXPECT_EQ(Train("calm", settings)["metrics"], ReadJson("out/result.json")["metrics"]) << Story();
  EXPECT_TRUE(Identical("calm", "out")) << Story();
}

// Example i is the only one with feature i, and its labels are out of reach, so each visit adds exactly 1 to row i.
TEST_P(Chaos, AnAsyncRunCountsEveryExampleOnceAnEpoch) {
  constexpr int kExamples = 1024;
  constexpr int kOutputs = 64;
  constexpr int kEpochs = 100;
  draws_ = 1000;
  std::string features = IdxHeader(0x08, {kExamples, kExamples});
  std::string labels = IdxHeader(0x0c, {kExamples, kOutputs});
  for (int example = 0; example < kExamples; ++example) {
    features += std::string(kExamples, 0).replace(example, 1, 1, 1);
    for (int output = 0; output < kOutputs; ++output) labels += std::string("\0\0\x10\0", 4);
  }
  WriteTestFile(folder_ / "train-images", features);
  WriteTestFile(folder_ / "train-labels", labels);
  ASSERT_NO_FATAL_FAILURE(Endure(
      2 + Pick(3),
      {"training.mode=async", absl::StrCat("training.max_staleness=", Pick(6)),
       absl::StrCat("training.epochs=", kEpochs), "data.validation=null",
       absl::StrCat(R"(optimizer={"type": "sgd", "learning_rate": )", 32 * kOutputs, "}"),
       absl::StrCat(
           R"(model={"loss": "mae", "layers": [{"dense": {"use_bias": false, "kernel_initializer": "zeros", "units": )",
           kOutputs, "}}]}")}));
  const Checkpoint last = Checkpoint::Open(CheckpointStore(folder_ / "out").FolderOf(kEpochs * kExamples / 32)).value();
  std::vector<float> visits(kExamples * kOutputs);
  ASSERT_OK(last.ReadPiece(0, 0, last.layout().range(0), visits.data()));
  EXPECT_EQ(std::ranges::count(visits, kEpochs), visits.size()) << Story();
  EXPECT_EQ(last.manifest().progress().epoch_score(0), kExamples) << Story();
}

TEST_P(Chaos, AStudyHasTheSameTrialsAndWinner) {
  draws_ = 2000;
  Words settings = {"training.epochs=27", "topology.workers=1", R"(tune={"max_trials": 9,
      "scheduler": {"successive_halving": {"min_epochs": 3}},
      "space": {"optimizer.learning_rate": {"log_uniform": {"min": 1e-5, "max": 1e-2}},
                "model.layers.hidden.dense.units": {"integer": {"min": 8, "max": 128, "step": 8}}}})"};
  ASSERT_NO_FATAL_FAILURE(Endure(2 + Pick(2), settings));
  settings.push_back(LocalCluster(1, 2));
  EXPECT_EQ(Train("calm", settings)["trials"], ReadJson("out/result.json")["trials"]) << Story();
  EXPECT_EQ(std::ranges::count(ReadTestFile(folder_ / "out/study.jsonl"), '\n'), 2 * (9 + 3 + 1)) << Story();
  EXPECT_TRUE(Identical("calm", "out")) << Story();
}

INSTANTIATE_TEST_SUITE_P(Seed, Chaos, testing::Range(0, Seeds()));

}  // namespace
}  // namespace halyard
