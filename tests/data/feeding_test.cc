// How examples reach replicas: streamed, augmented, shared and fetched.
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

constexpr char kAugment[] =
    R"(data.augment={"pad_and_crop": 1, "flip": "vertical", "resize": {"min": 0.9, "max": 1.2}})";
constexpr char kSmallWindow[] = "data.shuffle_window_bytes=20000";
constexpr char kOnDisk[] = "data.max_memory_bytes=0";

class Feeding : public EndToEnd {
 protected:
  // The tests' environment has no TMPDIR.
  Json TrainHere(const std::string& name, const Words& more) {
    const auto run = Start("halyard", Job(name, more), {"TMPDIR=" + folder_.string()});
    EXPECT_EQ(run->Wait(), 0) << run->Output();
    return ReadJson(name + "/result.json");
  }
};

TEST_F(Feeding, ARunIsTheSameWhetherOrNotItsDataFitsAndWhoeverAugmentsIt) {
  const Json result = TrainHere("memory", {LocalCluster(1, 1), "training.slots=3", kAugment, kSmallWindow});
  TrainHere("disk", {LocalCluster(2, 3), kAugment, kSmallWindow, kOnDisk});
  EXPECT_TRUE(Identical("memory", "disk"));
  EXPECT_EQ(ReadJson("disk/result.json")["metrics"], result["metrics"]);
  TrainHere("remote",
            {LocalCluster(1, 2, {{"transport", "grpc"}}), "training.slots=3", kAugment, kSmallWindow, kOnDisk});
  EXPECT_TRUE(Identical("memory", "remote"));
}

TEST_F(Feeding, AResumedRunGoesOnWithTheSameOrderAndAugmentation) {
  Train("whole", {kAugment, kSmallWindow});
  Train("parts", {kAugment, kSmallWindow, "training.epochs=0.7"});
  Train("parts", {kAugment, kSmallWindow});
  EXPECT_TRUE(Identical("whole", "parts"));
}

TEST_F(Feeding, OrderAndAugmentationChangeTheRunAndMakeItAnotherJob) {
  EXPECT_GT(Train("plain")["metrics"]["val_accuracy"], 0.9);
  int runs = 0;
  for (const char* change : {"data.augment.pad_and_crop=1", kSmallWindow, "data.shuffle=false"}) {
    const std::string name = absl::StrCat("changed", ++runs);
    EXPECT_GT(Train(name, {change})["metrics"]["val_accuracy"], 0.8) << change;
    EXPECT_FALSE(Identical("plain", name)) << change;
    EXPECT_EQ(Halyard(Job("plain", {change})).status, 2) << change;
  }
  EXPECT_THAT(Halyard(Job("plain", {"data.max_memory_bytes=1e9"})).output, HasSubstr("already finished"));
}

TEST_F(Feeding, AWorkerWithoutTheFilesGetsAllThreeSetsFromTheChief) {
  const Words sets = {"data.validation=null", "data.validation_split=0.25", kOnDisk,
                      R"(data.test={"idx": {"images": "test-images", "labels": "test-labels"}})"};
  Words local = sets;
  local.push_back(LocalCluster(0, 1));
  const Json expected = TrainHere("local", local);
  EXPECT_EQ(expected["validation_examples"], 250);
  EXPECT_EQ(expected["test_examples"], 1100);

  const std::string cluster = ExternalCluster(0, 1, {{"transport", "grpc"}});
  Words remote = sets;
  remote.push_back(cluster);
  const Words environment = {"TMPDIR=" + folder_.string()};
  const auto chief = Start("halyard", Job("remote", remote), environment);
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "remote"); }));
  for (const char* file : {"train-images", "test-labels"}) ASSERT_OK(RemoveTree(folder_ / file));
  const auto worker = Start("worker", {cluster, "--index=0"}, environment);
  EXPECT_EQ(chief->Wait(), 0) << chief->Output();
  EXPECT_EQ(worker->Wait(), 0);
  EXPECT_THAT(worker->Output(), HasSubstr("getting the data from the chief"));
  EXPECT_EQ(ReadJson("remote/result.json")["metrics"], expected["metrics"]);
}

TEST_F(Feeding, ABadRecordEndsTheRunUnlessItIsAllowedAndThenIsCounted) {
  WriteTestFile(folder_ / "t.csv", "x,label\n1,0\noops,1\n3,1\n4,7\n");
  WriteTestFile(folder_ / "job.json", R"({
      "data": {"train": {"csv": {"files": "t.csv"}}, "inputs": [{"numeric": {"columns": ["x"]}}]},
      "model": {"layers": [{"dense": {"units": 1}}], "loss": "mse"}, "optimizer": "sgd", "training": {"epochs": 1}})");
  const Finished refused = Halyard(Job("out"));
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.output, HasSubstr(R"(t.csv, line 3: column "x": "oops" is not a number)"));
  const Finished allowed = Halyard(Job("out", {"data.max_bad_records=1"}));
  EXPECT_THAT(allowed.output, testing::ContainsRegex("warning: bad record: .*t.csv, line 3"));
  EXPECT_EQ(ReadJson("out/result.json")["bad_records"], 1);
  EXPECT_EQ(ReadJson("out/result.json")["examples"], 3);
  const Finished binary = Halyard(Job("binary", {"data.max_bad_records=1", "model.loss=binary_crossentropy",
                                                 "model.layers.0.dense.activation=sigmoid"}));
  EXPECT_EQ(binary.status, 2);
  EXPECT_THAT(binary.output, HasSubstr("t.csv, line 5 has label 7, which is out of range"));
}

TEST_F(Feeding, TextIsLearntByAnRnnWhoseVocabularyIsInferred) {
  std::string table = "review\tstars\n";
  for (int i = 0; i < 400; ++i) {
    absl::StrAppend(&table, i % 3 == 0 ? "Well, " : "", "item", i % 7,
                    i % 2 == 0 ? " is GREAT!\tgood\n" : " is not great\tbad\n");
  }
  WriteTestFile(folder_ / "reviews.tsv", table);
  WriteTestFile(folder_ / "job.json", R"({
      "data": {"train": {"tsv": {"files": "reviews.tsv"}}, "validation_split": 0.2,
               "inputs": [{"text": {"column": "review", "length": 8}}], "label": {"column": "stars", "one_hot": true}},
      "model": {"layers": [{"embedding": {"output_dim": 8, "mask_zero": true}}, {"gru": {"units": 8}},
                           {"dense": {"units": 2, "activation": "softmax"}}],
                "loss": "categorical_crossentropy", "metrics": ["accuracy"]},
      "optimizer": {"type": "adam", "learning_rate": 0.03}, "training": {"epochs": 4}})");
  EXPECT_EQ(Train("out")["metrics"]["val_accuracy"], 1);
  WriteTestFile(folder_ / "new.csv", "review\n\"Well, this is not great\"\nthis is great\n");
  EXPECT_THAT(Halyard({"predict", "out", "new.csv"}).output, testing::ContainsRegex("\nbad,.*\ngood,"));
}

}  // namespace
}  // namespace halyard
