// Studies of the user's own program, which here is a shell script.
#include <csignal>

#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

// It "trains" by adding a line for each epoch to its checkpoint, and its loss is x over those lines.
constexpr char kTrainer[] = R"sh(
x=$(printf %s "$HALYARD_PARAMETERS" | sed 's/.*"x":\([0-9]*\).*/\1/')
cd "$HALYARD_CHECKPOINT_DIR"
mkdir -p state/empty
for epoch in $(seq $((HALYARD_BUDGET_DONE + 1)) "$HALYARD_BUDGET"); do echo "$epoch" >>state/epochs; done
ln -sf state/epochs latest
echo 'a line that is {"no": 1} metric'
echo "{\"loss\": $((x * 900 / $(wc -l <latest))), \"note\": \"nan\"}"
)sh";

class Commands : public EndToEnd {
 protected:
  Commands() {
    WriteTestFile(folder_ / "job.json", R"({"command": {"run": ["sh", "train.sh"], "parameters": {"x": 5}},
        "training": {"epochs": 9},
        "tune": {"objective": "loss", "scheduler": {"successive_halving": {}}, "space": {"x": {"integer": {"min": 1, "max": 9}}}}})");
    Script(kTrainer);
    EXPECT_OK(MakeFolders(folder_ / "scratch"));
  }

  ~Commands() override {
    EXPECT_TRUE(Eventually([&] { return std::filesystem::is_empty(folder_ / "scratch"); }))
        << "scratch was left behind";
  }

  void Script(const std::string& text) const { WriteTestFile(folder_ / "train.sh", text); }

  std::unique_ptr<Process> Launch(const Words& words) {
    return Start("halyard", words, {"TMPDIR=" + (folder_ / "scratch").string()});
  }

  Json Tune(const Words& more) {
    const auto chief = Launch(Job("out", more));
    EXPECT_EQ(chief->Wait(), 0) << chief->Output();
    return ReadJson("out/result.json");
  }
};

TEST_F(Commands, PromotionsGoOnFromTheirCheckpointsAndTheWinnerRunsAgain) {
  const Json result = Tune({LocalCluster(0, 3)});
  EXPECT_EQ(result["trials"].size(), 9);
  EXPECT_EQ(result["trials"][0]["parameters"]["x"], 5);
  EXPECT_EQ(result["best"]["parameters"]["x"], 1);
  EXPECT_EQ(result["metrics"], (Json{{"loss", 100}}));
  EXPECT_EQ(ReadTestFile(folder_ / "out/best/checkpoints/after-9/latest"), "1\n2\n3\n4\n5\n6\n7\n8\n9\n");
  EXPECT_TRUE(Exists(folder_ / "out/best/checkpoints/after-9/state/empty"));
  EXPECT_THAT(ReadTestFile(folder_ / "out/trials/0/output.log"), HasSubstr("a line that is"));
  ASSERT_EQ(Launch({"run", "--job=out/best/job.json", "--job_dir=again"})->Wait(), 0);
  EXPECT_EQ(ReadJson("again/result.json")["metrics"]["loss"], 100);
  Script("# changed\n");
  EXPECT_THAT(Halyard(Job("out")).output, HasSubstr("its script differs"));
}

TEST_F(Commands, ALargeCheckpointFollowsAPromotionToAnotherHostAfterAKill) {
  Script(absl::StrCat(R"sh(
cd "$HALYARD_CHECKPOINT_DIR"
if [ "$HALYARD_BUDGET_DONE" = 0 ]; then head -c 9000000 /dev/urandom >big; cksum big >sum; fi
cksum big | cmp - sum || exit 3
if [ "$HALYARD_BUDGET" = 3 ] && [ "$WORKER" = 0 ]; then echo spoilt >big; touch "$HOME/promoted"; cd "$HOME"; sleep 1000 & sleep 1000; fi
)sh",
                      kTrainer));
  const std::string cluster = ExternalCluster(0, 2);
  const auto worker = [&](const char* index) {
    return Start("worker", {cluster, "--index", index},
                 {absl::StrCat("WORKER=", index), "TMPDIR=" + (folder_ / "scratch").string()});
  };
  auto first = worker("0");
  const auto second = worker("1");
  const auto chief = Launch(Job("out", {cluster, "tune.max_trials=1"}));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "promoted"); })) << chief->Output();
  first.reset();
  ASSERT_EQ(chief->Wait(), 0) << chief->Output();
  EXPECT_THAT(chief->Output(), HasSubstr("running the command again"));
  EXPECT_EQ(ReadJson("out/result.json")["metrics"]["loss"], 500);
}

TEST_F(Commands, ParametersArriveAsDataAndNeverThroughAShell) {
  Script(R"sh(printf '%s\n%s\n' "$HALYARD_PARAMETERS" "$1" >seen; echo '{"loss": 1}')sh");
  const std::string text = "$(touch made); `touch made` ' \" \n -x";
  Tune({"training=null", "tune.scheduler=null", "tune.space=" + JsonText({{"deep.name", {{"choice", {text}}}}}),
        "command.run.2=$(touch made)"});
  EXPECT_EQ(ReadTestFile(folder_ / "seen"), JsonText({{"deep", {{"name", text}}}, {"x", 5}}) + "\n$(touch made)\n");
  EXPECT_FALSE(Exists(folder_ / "made"));
}

TEST_F(Commands, EachTrialGetsAFreshClusterThatEndsWithItsLead) {
  Script(R"sh(
task=$(printf %s "$TF_CONFIG" | sed 's/.*"type":"\([a-z]*\)","index":\([0-9]*\).*/\1\2/')
printf %s "$TF_CONFIG" >"part-$task" && mv "part-$task" "config-$HALYARD_TRIAL-$task"
[ "$task" = chief0 ] || exec sleep 1000
for other in ps0 worker0 worker1; do until [ -e "config-$HALYARD_TRIAL-$other" ]; do sleep 0.01; done; done
echo '{"loss": 1}')sh");
  Tune({"tune.max_trials=2", R"(tune.scheduler={"none": {}})", R"(topology={"ps": 1, "workers": 2})",
        "tune.parallel_trials=1"});
  const Json chief = ReadJson("config-0-chief0");
  EXPECT_EQ(ReadJson("config-0-worker1")["cluster"], chief["cluster"]);
  const Json addresses = chief["cluster"].flatten();
  EXPECT_EQ(std::set(addresses.begin(), addresses.end()).size(), 4);
  EXPECT_NE(ReadJson("config-1-chief0")["cluster"], chief["cluster"]);
}

TEST_F(Commands, TrialsThatCrashHangOrReportNanFailAloneAndRankLast) {
  Script(absl::StrCat(R"sh(
echo '{"loss": 0}'
case $HALYARD_PARAMETERS in
  *:1*) kill -SEGV $$ ;;
  *:2*) echo '{"loss": NaN}'; exit ;;
  *:3*) sleep 1000 & sleep 1000 ;;
  *:4*) echo 'ValueError: no' >&2; exit 7 ;;
esac)sh",
                      kTrainer));
  const Json result = Tune({LocalCluster(0, 2), "tune.max_trial_seconds=3"});
  std::map<int, std::string> errors;
  for (const Json& trial : result["trials"]) {
    if (trial["status"] == "failed") errors[trial["parameters"]["x"]] = trial["error"];
    EXPECT_EQ(trial["rank"] > 5, trial["status"] == "failed");
  }
  EXPECT_THAT(errors, testing::ElementsAre(testing::Pair(1, HasSubstr("Segmentation fault")),
                                           testing::Pair(2, HasSubstr("NaN")), testing::Pair(3, HasSubstr("timed out")),
                                           testing::Pair(4, HasSubstr("status 7: ValueError: no"))));
  EXPECT_EQ(result["best"]["parameters"]["x"], 5);
}

TEST_F(Commands, ThatNeverWorkEndTheStudySoonWithTheFirstCause) {
  const Words endless = {R"(tune.space.x={"uniform": {"min": 0, "max": 1}})", "tune.max_trials=100000"};
  Script("echo done");
  const auto silent = Launch(Job("silent", endless));
  EXPECT_EQ(silent->Wait(), 1);
  EXPECT_THAT(silent->Output(),
              testing::ContainsRegex("error: every trial failed; trial .: the command never printed a line like"));
  const auto absent = Launch(Job("absent", {"command.run.0=no-such-program"}));
  EXPECT_EQ(absent->Wait(), 1);
  EXPECT_THAT(absent->Output(),
              testing::ContainsRegex("error: every trial failed.*cannot start no-such-program: No such file"));
}

TEST_F(Commands, DieWithTheirChiefAndAreNotBlamedForAnInterrupt) {
  Script("touch started; sleep 1000 & sleep 1000");
  for (const int signal : {SIGINT, SIGKILL}) {
    ASSERT_OK(RemoveTree(folder_ / "started"));
    const auto chief = Launch(Job("out"));
    ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "started"); }));
    chief->Signal(signal);
    chief->Wait();
    EXPECT_THAT(ReadTestFile(folder_ / "out/study.jsonl"), testing::Not(HasSubstr("result")));
  }
}

TEST_F(Commands, AreRefusedWithoutACredentialOrBesideAModel) {
  for (const auto& [word, message] : {std::pair{"--insecure", "hosts run none"},
                                      {"optimizer=adam", "optimizer.type: a job with a command does not take it"}}) {
    const Finished run = Halyard(Job("out", {word}));
    EXPECT_EQ(run.status, 2);
    EXPECT_THAT(run.output, HasSubstr(message));
  }
}

TEST_F(Commands, MayPrintMuchAndOpenTheirStreamsByName) {
  Script(R"sh(
seq 500000
sleep 0.3
echo '{"loss": 7}' >/dev/stdout
echo first >/dev/stderr
echo last >/dev/stderr)sh");
  EXPECT_EQ(Tune({"tune=null"})["metrics"]["loss"], 7);
  const std::string log = ReadTestFile(folder_ / "out/output.log");
  EXPECT_EQ(std::ranges::count(log, '\n'), 500003);
  EXPECT_TRUE(log.ends_with("last\n"));
}

TEST_F(Commands, TheObjectiveCountsHoweverManyMetricsComeFirst) {
  Script(R"sh(seq -f '{"class_%g": 1}' 150; echo '{"loss": 7}')sh");
  EXPECT_EQ(Tune({"tune.max_trials=1"})["best"]["objective"], 7);
}

TEST_F(Commands, ExportTheSameBytesToAPipeAsToAFile) {
  Tune({R"(tune.space={"separator": {"choice": ["a\tb"]}})"});
  ASSERT_EQ(Halyard({"study", "export", "out", "--out=trials.csv"}).status, 0);
  EXPECT_EQ(Halyard({"study", "export", "out"}).output, ReadTestFile(folder_ / "trials.csv"));
}

}  // namespace
}  // namespace halyard
