// The files that users start from, on the real Fashion-MNIST.
#include "tests/harness.h"

namespace halyard {
namespace {

class Examples : public EndToEnd {
 protected:
  Json RunExample(const std::string& flag, const std::string& file, const Words& more) {
    const std::string name = absl::StrCat("out", ++runs_);
    Words words = {flag + std::filesystem::absolute(file).string(), "--job_dir=" + name};
    words.insert(words.end(), more.begin(), more.end());
    const auto chief = Start("chief", words);
    EXPECT_EQ(chief->Wait(), 0) << chief->Output();
    return ReadJson(name + "/result.json");
  }

  int runs_ = 0;
};

TEST_F(Examples, TheMlpLearnsInBothModes) {
  EXPECT_GT(RunExample("--job=", "examples/fashion_mlp.json", {})["metrics"]["val_accuracy"], 0.855);
  EXPECT_GT(RunExample("--job=", "examples/fashion_mlp.json", {"training.mode=async"})["metrics"]["val_accuracy"],
            0.84);
}

TEST_F(Examples, TheMainJobTunesOnAShortBudget) {
  const Json result =
      RunExample("--cluster=", "cluster.json",
                 {"training.epochs=0.3", "tune.max_trials=4", "tune.scheduler.successive_halving.min_epochs=0.1"});
  EXPECT_GT(result["metrics"]["val_accuracy"], 0.8);
  EXPECT_EQ(ReadJson("out1/roles.json").size(), 5);
}

TEST_F(Examples, TheBenchmarksRun) {
  for (const auto& job : std::filesystem::directory_iterator("tools/bench")) {
    EXPECT_EQ(RunExample("--job=", job.path(), {"training.max_steps=3"})["steps"], 3) << job;
  }
  EXPECT_GE(runs_, 3);
}

}  // namespace
}  // namespace halyard
