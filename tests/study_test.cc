#include <csignal>

#include "base/json_lines.h"
#include "tests/harness.h"

namespace halyard {
namespace {

class Studies : public EndToEnd {
 protected:
  Words Study(const Words& more = {}) {
    Words words = {cluster_, "training.epochs=2.25", R"(tune={"max_trials": 9,
        "scheduler": {"successive_halving": {"min_epochs": 0.25}},
        "space": {"optimizer.learning_rate": {"log_uniform": {"min": 1e-5, "max": 1e-2}},
                  "training.batch_size": {"choice": [16, 50]},
                  "model.layers.hidden.dense.units": {"integer": {"min": 8, "max": 64, "step": 8}}}})"};
    words.append_range(more);
    return words;
  }

  // The events of a kind in the study's log.
  std::vector<Json> Events(const std::string& name, const std::string& kind) const {
    std::vector<Json> events;
    EXPECT_OK(JsonLines::Read(folder_ / name / "study.jsonl", [&](const Json& record) {
      if (record["event"] == kind) events.push_back(record);
      return absl::OkStatus();
    }));
    return events;
  }

  std::vector<int> TrialsWithCheckpoints(const std::string& name) const {
    std::vector<int> trials;
    for (int id = 0; Exists(folder_ / name / "trials" / absl::StrCat(id)); ++id) {
      if (Exists(folder_ / name / "trials" / absl::StrCat(id) / "checkpoints")) trials.push_back(id);
    }
    return trials;
  }

  const std::string cluster_ = LocalCluster(2, 2);
};

TEST_F(Studies, HalveAndTheWinnerTrainsAgainBitIdenticallyWithoutPausing) {
  const Finished run = Halyard(Job("out", Study()));
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output,
              testing::ContainsRegex("2 at a time.*trial +epochs +val_loss.*best: trial.*--job=.*/out/best/job.json"));
  const Json result = ReadJson("out/result.json");
  std::vector<int> quarters;
  for (const Json& trial : result["trials"]) {
    quarters.push_back(trial["epochs"].get<double>() * 4);
    EXPECT_GE(trial["objective"], result["best"]["objective"]);
    EXPECT_TRUE(trial["parameters"].contains("training.batch_size"));
  }
  EXPECT_THAT(quarters, testing::UnorderedElementsAre(1, 1, 1, 1, 1, 1, 3, 3, 9));
  EXPECT_EQ(result["metrics"]["val_loss"], result["best"]["objective"]);

  const Json best = ReadJson("out/best/job.json");
  EXPECT_EQ(best["name"], "job_best");
  EXPECT_EQ(TrialsWithCheckpoints("out").size(), 3);
  EXPECT_FALSE(best.contains("tune") || best["training"].contains("slots"));
  EXPECT_EQ(Halyard({"run", "--job=out/best/job.json", "--job_dir=again"}).status, 0);
  EXPECT_TRUE(Identical("out", "again"));
  EXPECT_TRUE(Identical(absl::StrCat("out/trials/", result["best"]["id"].get<int>()), "again"));
  EXPECT_EQ(Halyard({"run", "--job=out/best/job.json", "--job_dir=wider", "topology.workers=2"}).status, 0);
  EXPECT_THAT(Halyard(Job("out", Study())).output, testing::ContainsRegex("already finished.*best: trial"));
}

TEST_F(Studies, ATrialThatDivergesOrDoesNotFitFailsAlone) {
  const Json result =
      Train("out", Study({"optimizer=sgd", R"(tune.space={"optimizer.learning_rate": {"choice": [0.1, 1e30]},
                                             "model.layers.edges.conv2d.kernel_size": {"choice": [3, 13]}})"}));
  ASSERT_EQ(result["trials"].size(), 4);
  for (const Json& trial : result["trials"]) {
    const Json& chosen = trial["parameters"];
    const bool sound = chosen["optimizer.learning_rate"] == 0.1 && chosen["model.layers.edges.conv2d.kernel_size"] == 3;
    EXPECT_EQ(trial["status"], sound ? "done" : "failed");
    EXPECT_EQ(trial["id"] == result["best"]["id"], sound);
  }
}

TEST_F(Studies, FailIfEveryTrialDoes) {
  const Finished run =
      Halyard(Job("out", Study({R"(tune.space={"optimizer.learning_rate": {"choice": [1e30, 1e31]}})"})));
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, testing::ContainsRegex("error: every trial failed; trial .: the loss became NaN"));
}

TEST_F(Studies, ResumeAfterAKillWithTheSameTrialsAndWinner) {
  const Words longer = Study({"training.epochs=18", "tune.scheduler.successive_halving.min_epochs=2"});
  const Json whole = Train("whole", longer);
  const auto chief = Start("halyard", Job("killed", longer));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "killed/trials/5"); }));
  chief->Signal(SIGKILL);
  chief->Wait();
  EXPECT_EQ(Train("killed", longer)["trials"], whole["trials"]);
  EXPECT_EQ(Events("killed", "start").size(), 9 + 3 + 1);
  EXPECT_EQ(Events("killed", "result").size(), 9 + 3 + 1);
  EXPECT_TRUE(Identical("whole", "killed"));
}

constexpr char kAsha[] = R"(tune.scheduler={"asha": {"min_epochs": 0.25}})";

TEST_F(Studies, AshaResumesWithoutRepeatingOrForgettingAndCanBeReadMeanwhile) {
  const Words settings = Study({kAsha, "tune.max_trials=60"});
  const auto chief = Start("halyard", Job("out", settings));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "out/trials/12"); }));
  chief->Signal(SIGSTOP);
  EXPECT_THAT(
      Halyard({"study", "show", "out"}).output,
      testing::ContainsRegex("asha with rungs.*trial +epochs +val_loss.*rung +trials.*mattered.*learning_rate"));
  chief->Signal(SIGKILL);
  chief->Wait();
  const std::vector<Json> before = Events("out", "result");
  const Json result = Train("out", settings);
  const std::vector<Json> after = Events("out", "result");
  ASSERT_GT(after.size(), before.size());
  EXPECT_TRUE(std::equal(before.begin(), before.end(), after.begin()));
  std::set<Json> runs, parameters;
  for (const Json& event : after) EXPECT_TRUE(runs.insert(Json::array({event["trial"], event["budget"]})).second);
  for (const Json& trial : result["trials"]) parameters.insert(trial["parameters"]);
  EXPECT_EQ(parameters.size(), 60);

  ASSERT_EQ(Halyard({"study", "export", "out", "--out=trials.json"}).status, 0);
  EXPECT_EQ(ReadJson("trials.json")[7]["objective"], result["trials"][7]["objective"]);
  const std::string csv = Halyard({"study", "export", "out"}).output;
  EXPECT_THAT(csv, testing::StartsWith("id,status,rank,epochs,seconds,val_loss,"));
  EXPECT_EQ(std::ranges::count(csv, '\n'), 1 + 60);
}

TEST_F(Studies, AnotherObjectiveIsRefusedAndALargerBudgetContinues) {
  const Json first = Train("out", Study());
  const Finished other = Halyard(Job("out", Study({"tune.objective=val_accuracy"})));
  EXPECT_EQ(other.status, 2);
  EXPECT_THAT(other.output, testing::HasSubstr(R"(tune.objective: "val_loss" -> "val_accuracy")"));
  const Json longer = Train("out", Study({"training.epochs=6.75"}));
  EXPECT_EQ(longer["best"]["id"], first["best"]["id"]);
  EXPECT_EQ(Events("out", "result").size(), 9 + 3 + 1 + 1);
  EXPECT_EQ(Halyard({"run", "--job=out/best/job.json", "--job_dir=again"}).status, 0);
  EXPECT_TRUE(Identical("out", "again"));
  const Json wider = Train("out", Study({"training.epochs=6.75", "tune.max_trials=18"}));
  EXPECT_EQ(wider["trials"].size(), 18);
  EXPECT_EQ(wider["trials"][5]["parameters"], first["trials"][5]["parameters"]);
}

TEST_F(Studies, TheWinnerOfAnEnlargedOneKeepsTheLengthOfItsSchedule) {
  const std::string cosine = R"(optimizer.schedule={"cosine": {}})";
  Train("out", Study({cosine}));
  Train("out", Study({cosine, "training.epochs=6.75"}));
  EXPECT_EQ(Halyard({"run", "--job=out/best/job.json", "--job_dir=again"}).status, 0);
  EXPECT_TRUE(Identical("out", "again"));
}

TEST_F(Studies, ANewOneStartsFromAnOldOnesBest) {
  const Json old = Train("old", Study());
  const Json next = Train("next", Study({"tune.start_from=old", "tune.max_trials=2", kAsha}));
  EXPECT_EQ(next["trials"][0]["parameters"], old["best"]["parameters"]);
  EXPECT_EQ(Halyard(Job("other", Study({"tune.start_from=old", "tune.objective=loss"}))).status, 2);
}

TEST_F(Studies, ATrialWhoseCheckpointIsGoneIsNotPromoted) {
  const int winner = Train("out", Study())["best"]["id"];
  for (const auto& checkpoint :
       std::filesystem::directory_iterator(folder_ / "out/trials" / absl::StrCat(winner) / "checkpoints")) {
    WriteTestFile(checkpoint.path() / "state.sst", "damaged");
  }
  const Finished run = Halyard(Job("out", Study({"training.epochs=6.75"})));
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, testing::HasSubstr(absl::StrCat("trial ", winner, " is not promoted")));
  EXPECT_NE(ReadJson("out/result.json")["best"]["id"], winner);
}

TEST_F(Studies, EndWithTheBestSoFarAtAnyLimit) {
  const Words endless = {kAsha, "tune.max_trials=1000000"};
  const auto expect_winner = [&](const std::string& name, const char* status) {
    const Json result = ReadJson(name + "/result.json");
    EXPECT_EQ(result["status"], status);
    EXPECT_EQ(ReadJson(name + "/best/result.json")["metrics"]["val_loss"], result["best"]["objective"]);
    EXPECT_THAT(Halyard({"ckpt", "show", name}).output,
                testing::HasSubstr("step " + JsonText(ReadJson(name + "/best/result.json")["steps"])));
    return result;
  };
  for (const auto& [name, limit] : {std::pair{"time", "tune.max_seconds=2"},
                                    {"target", "tune.target=0.5"},
                                    {"disk", "tune.max_checkpoint_bytes=1000"}}) {
    const Finished run = Halyard(Job(name, Study({endless[0], endless[1], limit})));
    EXPECT_THAT(run.output, testing::HasSubstr("the study has reached"));
    expect_winner(name, "done");
  }
  EXPECT_LE(ReadJson("target/result.json")["best"]["objective"], 0.5);
  const auto chief = Start("halyard", Job("stopped", Study({endless[0], "tune.max_trials=99999"})));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "stopped/trials/8"); }));
  chief->Signal(SIGINT);
  EXPECT_EQ(chief->Wait(), 1);
  expect_winner("stopped", "interrupted");
}

TEST_F(Studies, ACapOnCheckpointsDropsTheWorstFirst) {
  const Json result =
      Train("out", Study({R"(tune.scheduler={"none": {}})", "tune.keep_trials=9", "training.epochs=0.2",
                          R"(tune.space={"optimizer.learning_rate": {"log_uniform": {"min": 1e-5, "max": 1e-2}}})",
                          "tune.max_checkpoint_bytes=1500000"}));
  ASSERT_EQ(result["trials"].size(), 9);
  std::vector<int> ranks;
  for (const int id : TrialsWithCheckpoints("out")) ranks.push_back(result["trials"][id]["rank"]);
  EXPECT_THAT(ranks, testing::UnorderedElementsAre(1, 2));
}

TEST_F(Studies, ATrialThatRunsTooLongIsTimedOutAlone) {
  const Json result =
      Train("out", Study({R"(tune.scheduler={"none": {}})", R"(tune.space={"training.epochs": {"choice": [1e8, 0.1]}})",
                          "tune.max_trial_seconds=3"}));
  for (const Json& trial : result["trials"]) {
    EXPECT_EQ(trial.value("error", ""),
              trial["parameters"].front() == 0.1 ? "" : "it timed out after 3.0s (tune.max_trial_seconds)");
  }
}

TEST_F(Studies, TrialsThatEachNeedMostOfTheClusterDoNotDeadlock) {
  Words words =
      Study({R"(tune.space={"topology": {"choice": [{"workers": 1}, {"workers": 3, "ps": 2}, {"workers": 4, "ps": 0}]},
                                      "training.mode": {"choice": ["sync", "async"]}})"});
  words[0] = LocalCluster(2, 4);
  const Json result = Train("out", words);
  ASSERT_EQ(result["trials"].size(), 6);
  for (const Json& trial : result["trials"]) {
    EXPECT_EQ(trial["status"], "done");
    const Json job = ReadJson(absl::StrCat("out/trials/", trial["id"].get<int>(), "/job.json"));
    EXPECT_EQ(job["topology"]["workers"], trial["parameters"]["topology"]["workers"]);
  }
  words[0] = LocalCluster(2, 3);
  EXPECT_THAT(Halyard(Job("small", words)).output, testing::HasSubstr("topology.workers is 4, but the cluster has 3"));
}

TEST_F(Studies, FinalistsTrainOnNewSeedsAndOnlyTheWinnerSeesTheTestSet) {
  WriteData("final", 700, 5);
  const Json result = Train("out", Study({R"(tune.finalists={"count": 2, "seeds": 2})",
                                          R"(data.test.idx={"images": "final-images", "labels": "final-labels"})"}));
  const std::string winner = absl::StrCat("out/trials/", result["best"]["id"].get<int>());
  const auto loss_on = [&](const char* seed) {
    return ReadJson(winner + "/repeats/" + seed + "/result.json")["metrics"]["val_loss"].get<double>();
  };
  EXPECT_NE(loss_on("1"), loss_on("2"));
  EXPECT_DOUBLE_EQ(result["best"]["mean_on_new_seeds"], (loss_on("1") + loss_on("2")) / 2);
  EXPECT_EQ(Events("out", "result").size(), 9 + 3 + 1 + 2 * 2);
  EXPECT_THAT(ReadTestFile(folder_ / "out/study.jsonl"), testing::Not(testing::HasSubstr("test_loss")));
  ASSERT_EQ(Halyard({"run", "--job=out/best/job.json", "--job_dir=again",
                     absl::StrCat("training.epochs=", result["best"]["epochs"].get<double>())})
                .status,
            0);
  EXPECT_EQ(result["metrics"]["test_loss"], ReadJson("again/result.json")["metrics"]["test_loss"]);
}

TEST_F(Studies, CheckLooksAtTheEarlierStudyAndPlacesReplicasAsARunDoes) {
  const auto check = [&](const Words& more) {
    Words words = Study(more);
    words.insert(words.begin(), {"check", "--job=job.json"});
    return Halyard(words);
  };
  const Finished absent = check({"tune.start_from=absent"});
  EXPECT_EQ(absent.status, 2);
  EXPECT_THAT(absent.output, testing::HasSubstr("tune.start_from"));
  EXPECT_THAT(check({R"(topology={"workers": 2, "gpus_per_worker": 2})"}).output,
              testing::ContainsRegex("replica 1 +worker 0.*replica 2 +worker 1"));
}

}  // namespace
}  // namespace halyard
