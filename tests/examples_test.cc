// The files that users start from, on the real Fashion-MNIST or on stand-ins for data that users fetch.
#include "absl/strings/str_format.h"
#include "base/random.h"
#include "data/testing/writers.h"
#include "tests/harness.h"

namespace halyard {
namespace {

class Examples : public EndToEnd {
 protected:
  Json RunExample(const std::string& flag, const std::string& file, const Words& more) {
    const std::string name = absl::StrCat("out", ++runs_);
    Words words = {flag + std::filesystem::absolute(file).string(), "--job_dir=" + name};
    words.append_range(more);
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

TEST_F(Examples, TheClassicStudiesTuneOnAShortBudget) {
  EXPECT_EQ(RunExample("--job=", "examples/hyperopt_study.json",
                       {"training.max_steps=2", "data.validation=null", "tune.objective=loss"})["trials"]
                .size(),
            8);
  const Json hyperband = RunExample("--job=", "examples/kerastuner_study.json",
                                    {"training.epochs=0.1", "tune.scheduler.hyperband.min_epochs=0.01"});
  EXPECT_EQ(hyperband["trials"].size(), 9 + 5 + 3);
  EXPECT_GT(hyperband["metrics"]["val_accuracy"], 0.7);
}

TEST_F(Examples, TheCommandIsTuned) {
  const Json result = RunExample("--job=", "examples/command_study.json", {"tune.parallel_trials=1"});
  EXPECT_EQ(result["best"]["epochs"], 27);
  EXPECT_LT(result["metrics"]["loss"], 0.1);
}

TEST_F(Examples, TheTableLearns) {
  EXPECT_GT(RunExample("--job=", "examples/table.json", {})["metrics"]["val_auc"], 0.85);
}

TEST_F(Examples, TheRnnHasItsHiddenSizeTuned) {
  const Json result = RunExample("--job=", "examples/rnn_study.json",
                                 {"training.epochs=0.4", "tune.scheduler.successive_halving.min_epochs=0.1"});
  EXPECT_EQ(result["trials"].size(), 4);
  EXPECT_GE(result["best"]["parameters"]["model.layers.rows.lstm.units"], 32);
  EXPECT_GT(result["metrics"]["val_accuracy"], 0.65);
}

TEST_F(Examples, TheImageFolderLearns) {
  for (int i = 0; i < 60; ++i) {
    std::vector<uint8_t> colour(3, 20 + i);
    for (int bit = 0; bit < 3; ++bit) colour[bit] += 150 * (i % 5 >> bit & 1);
    WriteTestFile(folder_ / absl::StrCat("datasets/flower_photos/kind", i % 5, "/", i, ".jpg"),
                  Jpeg(PlainImage({50 + i, 160 - i}, colour)));
  }
  const Json result = RunExample("--job=", "examples/image_folder.json", {});
  EXPECT_EQ(result["validation_examples"], 12);
  EXPECT_GT(result["metrics"]["val_accuracy"], 0.9);
}

TEST_F(Examples, ResNet44TrainsAlikeOnCifarsBinaryFilesAndOnTfRecords) {
  std::string records;
  for (const std::string name : {"test_batch", "data_batch_1", "data_batch_2"}) {
    std::string batch;
    for (int label = 0; label < 10; ++label) {
      std::string planes(3 * 32 * 32, '\0');
      for (size_t i = 0; i < planes.size(); ++i) planes[i] = static_cast<char>(i * i / (label + name.back()));
      batch += static_cast<char>(label) + planes;
      if (name != "test_batch")
        records += TfRecord(TfExample({{"features", BytesFeature({planes})}, {"label", IntFeature({label})}}));
    }
    WriteTestFile(folder_ / ("datasets/cifar-10-batches-bin/" + name + ".bin"), batch);
  }
  WriteTestFile(folder_ / "train.tfrecord", records);
  const Json result = RunExample("--job=", "examples/cifar10_resnet44.json", {"training.epochs=2"});
  EXPECT_EQ(result["examples"], 2 * 18);
  EXPECT_TRUE(result["metrics"].contains("test_accuracy"));
  RunExample("--job=", "examples/cifar10_resnet44.json",
             {"training.epochs=2", R"(data.train={"tfrecord": {"files": "train.tfrecord"}})", "data.test=null",
              R"(data.inputs=[{"array": {"shape": [3, 32, 32], "type": "uint8", "layout": "channels_first"}}])"});
  EXPECT_TRUE(Identical("out1", "out2"));
}

// A click depends on one column's id, and on whether two others agree. Values are missing or negative as in Criteo's
// logs.
TEST_F(Examples, DeepFmAndDlrmLearnFromCriteosFormat) {
  std::string lines;
  for (int line = 0; line < 30'000; ++line) {
    const auto draw = [&](int column, int choices) -> int { return RandomBits(line, column) % choices; };
    absl::StrAppend(&lines, draw(14, 50) < 10 || draw(15, 6) % 2 == draw(16, 6) % 2 ? 1 : 0);
    for (int column = 1; column < 40; ++column) {
      const int choices = column == 14 ? 50 : column == 15 || column == 16 ? 6 : 200;
      const std::string value = column < 14 ? absl::StrCat(draw(column, 20) - 2)
                                            : absl::StrFormat("%08x", RandomBits32(column, draw(column, choices)));
      absl::StrAppend(&lines, "\t", (column < 14 || column > 16) && draw(column + 40, 5) == 0 ? "" : value);
    }
    lines += "\n";
  }
  WriteTestFile(folder_ / "datasets/criteo/train.txt", lines);
  for (const char* job : {"examples/criteo_deepfm.json", "examples/criteo_dlrm.json"}) {
    // The first column alone would give 0.67.
    EXPECT_GT(RunExample("--job=", job, {"training.batch_size=128"})["metrics"]["val_auc"], 0.95) << job;
  }
}

TEST_F(Examples, TheBenchmarksRun) {
  for (const auto& job : std::filesystem::directory_iterator("tools/bench")) {
    EXPECT_EQ(RunExample("--job=", job.path(), {"training.max_steps=3"})["steps"], 3) << job;
  }
  EXPECT_GE(runs_, 3);
}

}  // namespace
}  // namespace halyard
