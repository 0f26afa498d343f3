// Schedules, clipping, early stopping and warm starts, through whole runs.
#include "absl/strings/str_split.h"
#include "storage/checkpoint_store.h"
#include "storage/inspect.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

class Optimizing : public EndToEnd {
 protected:
  // By step, for the lines that have it.
  std::map<int64_t, double> Logged(const std::string& name, const std::string& metric) const {
    std::map<int64_t, double> values;
    for (const auto line : absl::StrSplit(ReadTestFile(folder_ / name / "metrics.jsonl"), '\n', absl::SkipEmpty())) {
      if (const Json record = ParseJson(line).value(); record.contains(metric)) values[record["step"]] = record[metric];
    }
    return values;
  }

  // The validation labels have nothing to do with their images, so learning soon makes val_loss worse.
  void SpoilValidation() {
    const std::string images = ReadTestFile(folder_ / "test-images");
    WriteData("test", 1100, 7);
    WriteTestFile(folder_ / "test-images", images);
  }

  Words DifferingArrays(const Path& a, const Path& b) const {
    Words names;
    const std::vector<Difference> differences =
        Compare(Checkpoint::Open(folder_ / a).value(), Checkpoint::Open(folder_ / b).value()).value();
    std::ranges::transform(differences, std::back_inserter(names), &Difference::array);
    return names;
  }
};

TEST_F(Optimizing, EveryOptimizersStateAndClippingCarryOnAcrossTopologies) {
  int run = 0;
  for (const std::string optimizer : {
           R"({"type": "adamw", "amsgrad": true, "exclude_from_weight_decay": ["bias"], "clipnorm": 0.1})",
           R"({"type": "rmsprop", "centered": true, "momentum": 0.5, "global_clipnorm": 0.1})",
           R"({"type": "adagrad", "learning_rate": 0.1, "clipvalue": 0.01})",
           R"({"type": "ftrl", "learning_rate": 0.3, "schedule": {"warmup_steps": 3}})",
       }) {
    const std::string whole = absl::StrCat("whole", ++run), parts = absl::StrCat("parts", run);
    Train(whole, {"optimizer=" + optimizer, LocalCluster(1, 2)});
    Train(parts, {"optimizer=" + optimizer, LocalCluster(3, 2, {{"transport", "grpc"}}), "training.epochs=0.7"});
    Train(parts, {"optimizer=" + optimizer, LocalCluster(2, 1)});
    EXPECT_TRUE(Identical(whole, parts)) << optimizer;
  }
}

TEST_F(Optimizing, AsyncClipsAsOneWorkerDoes) {
  Train("async", {LocalCluster(2, 3), "optimizer.clipnorm=0.1", "training.mode=async", "training.max_staleness=0"});
  Train("alone", {LocalCluster(1, 1), "optimizer.clipnorm=0.1"});
  Train("unclipped", {LocalCluster(1, 1)});
  EXPECT_TRUE(Identical("async", "alone"));
  EXPECT_FALSE(Identical("unclipped", "alone"));
}

TEST_F(Optimizing, ASchedulesLengthIsFixedAtTheFirstStart) {
  const std::string schedule = R"(optimizer.schedule={"warmup_epochs": 0.5, "cosine": {"alpha": 0.1}})";
  Train("out", {schedule});
  EXPECT_EQ(ReadJson("out/job.json")["optimizer"]["schedule"]["cosine"]["decay_steps"], 64 - 16);
  Train("out", {schedule, "training.epochs=3"});
  std::map<int64_t, double> rates = Logged("out", "learning_rate");
  EXPECT_NEAR(rates[32], 0.0016, 1e-5);
  EXPECT_DOUBLE_EQ(rates[96], 0.0002);
}

TEST_F(Optimizing, EarlyStoppingRestoresTheBestWhetherOrNotTheRunPaused) {
  SpoilValidation();
  Words settings = {"evaluation.every_steps=4", "checkpoint.keep=1", "checkpoint.every_steps=6",
                    R"(training.early_stopping={"patience": 3, "restore_best_weights": true})"};
  const Json result = Train("out", settings);
  const std::map<int64_t, double> losses = Logged("out", "val_loss");
  const auto [best_step, best] = *std::ranges::min_element(losses, {}, [](const auto& entry) { return entry.second; });
  EXPECT_EQ(result["stopped_early"], true);
  EXPECT_EQ(result["steps"], best_step + 3 * 4);
  EXPECT_EQ(result["metrics"]["val_loss"], best);
  Train("until_best", {absl::StrCat("training.max_steps=", best_step)});
  EXPECT_TRUE(Identical("out", "until_best"));

  settings.push_back(absl::StrCat("training.max_steps=", best_step + 5));
  EXPECT_EQ(Train("paused", settings)["stopped_early"], false);
  settings.back() = "training.max_steps=1000";
  EXPECT_EQ(Train("paused", settings)["steps"], result["steps"]);
  EXPECT_TRUE(Identical("out", "paused"));
}

TEST_F(Optimizing, TheBestCheckpointIsKeptByDefault) {
  SpoilValidation();
  Train("out", {"evaluation.every_steps=4", "checkpoint.keep=1"});
  const std::map<int64_t, double> losses = Logged("out", "val_loss");
  const int64_t best_step = std::ranges::min_element(losses, {}, [](const auto& entry) { return entry.second; })->first;
  EXPECT_THAT(CheckpointStore(folder_ / "out").Steps(), testing::ElementsAre(best_step, 64));
  EXPECT_THAT(Halyard({"ckpt", "show", "out", "--checkpoint=best"}).output,
              HasSubstr(absl::StrCat("step ", best_step, " ")));
}

TEST_F(Optimizing, AWarmStartTakesVariablesByNameAndFrozenOnesStay) {
  Train("base", {"optimizer=sgd"});
  ASSERT_EQ(Halyard({"ckpt", "export", "base", "--out=base.safetensors"}).status, 0);
  const auto tune = [&](const std::string& name, const std::string& source) {
    Train(name,
          {LocalCluster(2, 2), R"(optimizer={"type": "sgd", "weight_decay": 0.1})", "training.warm_start=" + source,
           "model.layers.edges.trainable=false", "model.layers.hidden.trainable=false"});
  };
  tune("from_folder", "base");
  tune("from_file", "base.safetensors");
  EXPECT_TRUE(Identical("from_folder", "from_file"));
  EXPECT_THAT(DifferingArrays("base/checkpoints/step-000000064", "from_file/checkpoints/step-000000064"),
              testing::UnorderedElementsAre("output/kernel", "output/bias"));

  Words wider = {"training.warm_start=base", "model.layers.output.dense.units=5"};
  const Finished refused = Halyard(Job("wider", wider));
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.output, testing::ContainsRegex("output/kernel has shape \\(128, 4\\) .* add \"output\" to skip"));
  wider.emplace_back(R"(training.warm_start.skip=["output"])");
  Train("wider", wider);
}

}  // namespace
}  // namespace halyard
