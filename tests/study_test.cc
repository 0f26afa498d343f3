#include <csignal>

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
    words.insert(words.end(), more.begin(), more.end());
    return words;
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
  EXPECT_THAT(run.output, testing::HasSubstr("every trial failed; trial 0: the loss became NaN"));
}

TEST_F(Studies, ResumeAfterAKillWithTheSameTrialsAndWinner) {
  const Words longer = Study({"training.epochs=18", "tune.scheduler.successive_halving.min_epochs=2"});
  const Json whole = Train("whole", longer);
  const auto chief = Start("halyard", Job("killed", longer));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "killed/trials/5"); }));
  chief->Signal(SIGKILL);
  chief->Wait();
  EXPECT_EQ(Train("killed", longer)["trials"], whole["trials"]);
  EXPECT_EQ(std::ranges::count(ReadTestFile(folder_ / "killed/study.jsonl"), '\n'), 9 + 3 + 1);
  EXPECT_TRUE(Identical("whole", "killed"));
}

}  // namespace
}  // namespace halyard
