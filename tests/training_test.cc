#include "absl/strings/str_split.h"
#include "storage/checkpoint_store.h"
#include "storage/inspect.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using Training = EndToEnd;

TEST_F(Training, ASyncRunIsBitIdenticalOnAnyPsWorkersAndTransport) {
  const Json first = Train("first", {LocalCluster(1, 2)});
  EXPECT_GT(first["metrics"]["val_accuracy"], 0.9);
  int run = 0;
  for (const Words& variant : std::vector<Words>{
           {LocalCluster(1, 2)},
           {LocalCluster(3, 2)},
           {LocalCluster(0, 2)},
           {LocalCluster(3, 2, {{"transport", "in_process"}})},
           {LocalCluster(3, 2, {{"transport", "shared_memory"}})},
           {LocalCluster(3, 2, {{"transport", "grpc"}})},
           {LocalCluster(1, 2, {{"transport", "grpc"}}), "--insecure"},
           {LocalCluster(2, 1), "training.slots=2"},
           {LocalCluster(2, 3), "training.slots=2", "checkpoint.every_steps=7", "evaluation.every_steps=5"},
       }) {
    const std::string name = absl::StrCat("run", ++run);
    EXPECT_EQ(Train(name, variant)["metrics"], first["metrics"]) << name;
    EXPECT_TRUE(Identical("first", name)) << name;
  }
  Train("reseeded", {LocalCluster(1, 2), "training.seed=4"});
  EXPECT_FALSE(Identical("first", "reseeded"));
}

TEST_F(Training, OneAndTwoWorkersAgreeToFloatTolerance) {
  const auto train = [&](const std::string& name, int workers) {
    Train(name, {LocalCluster(2, workers), "training.max_steps=5",
                 R"(optimizer={"type": "sgd", "momentum": 0.9, "learning_rate": 0.1})"});
    return Checkpoint::Open(CheckpointStore(folder_ / name).FolderOf(5)).value();
  };
  const std::vector<Difference> differences = Compare(train("one", 1), train("two", 2)).value();
  for (const Difference& difference : differences) {
    EXPECT_EQ(difference.mismatch, "");
    EXPECT_LT(difference.largest, 1e-6) << difference.array;
  }
}

TEST_F(Training, AsyncLearnsAndCountsEveryExampleOnEveryTransport) {
  for (const char* transport : {"in_process", "shared_memory", "grpc"}) {
    const Json result =
        Train(transport, {LocalCluster(2, 3, {{"transport", transport}}), "training.mode=async", "training.epochs=3"});
    EXPECT_GT(result["metrics"]["val_accuracy"], 0.9);
    const Checkpoint last = Checkpoint::Open(CheckpointStore(folder_ / transport).FolderOf(96)).value();
    EXPECT_EQ(last.manifest().progress().epoch_score(0), 1001);
    EXPECT_EQ(last.manifest().progress().validation_score(0), 1100);
  }
}

TEST_F(Training, AsyncWithNoStalenessIsOneWorker) {
  Train("async", {LocalCluster(2, 3), "training.mode=async", "training.max_staleness=0"});
  Train("alone", {LocalCluster(1, 1)});
  EXPECT_TRUE(Identical("async", "alone"));
}

TEST_F(Training, DataSmallerThanTheWorkersTrains) {
  WriteData("train", 2, 1);
  for (const char* mode : {"sync", "async"}) {
    EXPECT_EQ(Train(mode, {LocalCluster(1, 3), absl::StrCat("training.mode=", mode)})["examples"], 4);
  }
}

TEST_F(Training, AVariableOverFourMebibytesIsTheSameOnAnyTransport) {
  for (const char* transport : {"grpc", "shared_memory"}) {
    for (const char* steps : {"training.max_steps=2", "training.max_steps=4"}) {
      Train(transport, {LocalCluster(1, 2, {{"transport", transport}}), "model.layers.hidden.dense.units=6000", steps});
    }
  }
  EXPECT_TRUE(Identical("grpc", "shared_memory"));
}

TEST_F(Training, TheFirstLimitEndsTheRun) {
  EXPECT_EQ(Train("fraction", {"training.epochs=0.5", "training.max_steps=99"})["steps"], 16);
  EXPECT_EQ(Train("steps", {"training.max_steps=33"})["examples"], 1001 + 32);
  const Json timed = Train("time", {"training.epochs=null", "training.max_seconds=0.3"});
  EXPECT_GE(timed["seconds"], 0.3);
  EXPECT_TRUE(timed["metrics"].contains("val_loss"));
}

TEST_F(Training, TheJobFolderHoldsWhatWasRun) {
  const Json result = Train("out", {LocalCluster(2, 2)});
  EXPECT_EQ(result["status"], "done");
  EXPECT_EQ(result["steps"], 64);
  EXPECT_EQ(result["device"], "cpu");
  for (const char* field : {"examples", "seconds", "seconds_to_first_step", "examples_per_second"}) {
    EXPECT_GT(result[field].get<double>(), 0) << field;
  }
  EXPECT_EQ(ReadJson("out/roles.json").size(), 5);
  std::vector<int> evaluated;
  for (const auto line : absl::StrSplit(ReadTestFile(folder_ / "out/metrics.jsonl"), '\n', absl::SkipEmpty())) {
    if (const Json record = ParseJson(line).value(); record.contains("val_loss")) evaluated.push_back(record["step"]);
  }
  EXPECT_THAT(evaluated, testing::ElementsAre(32, 64));
  EXPECT_EQ(ReadJson("out/job.json")["training"]["slots"], 2);
  EXPECT_EQ(Halyard({"run", "--job=out/job.json", "--job_dir=again"}).status, 0);
  EXPECT_TRUE(Identical("out", "again"));
}

TEST_F(Training, ALargerBudgetContinuesOnAnotherTopologyAsIfNeverStopped) {
  Train("whole", {LocalCluster(1, 2)});
  Train("parts", {LocalCluster(3, 2), "training.epochs=0.7"});
  const Finished second = Halyard(Job("parts", {LocalCluster(2, 1)}));
  EXPECT_THAT(second.output, testing::HasSubstr("continuing from step 23"));
  EXPECT_TRUE(Identical("whole", "parts"));
  EXPECT_EQ(ReadJson("parts/result.json")["metrics"], ReadJson("whole/result.json")["metrics"]);
}

TEST_F(Training, TheDefaultFolderFollowsTheJobAndItsData) {
  const auto run = [&](const std::string& word) { return Halyard({"run", "--job=job.json", word}).output; };
  EXPECT_THAT(run("training.epochs=1"), testing::HasSubstr("done: 32 steps"));
  WriteData("train", 1001, 1);
  EXPECT_THAT(run("training.epochs=1"), testing::HasSubstr("already finished"));
  EXPECT_THAT(run("training.epochs=2"), testing::ContainsRegex("starting anew.* in its budget.*--job_dir="));
  WriteData("train", 1001, 9);
  EXPECT_THAT(run("training.epochs=2"), testing::ContainsRegex("starting anew.*data: its content differs"));
}

TEST_F(Training, CheckpointCommands) {
  Train("out", {"checkpoint.every_steps=10", "checkpoint.keep=2", "evaluation.every_steps=10"});
  EXPECT_THAT(Halyard({"ckpt", "list", "out"}).output, testing::ContainsRegex("\n60 .*\n64 .*val_accuracy"));
  EXPECT_THAT(Halyard({"ckpt", "show", "out"}).output,
              testing::ContainsRegex("step 64.*edges/kernel +\\(3, 3, 1, 16\\) .* 0\n"));
  EXPECT_THAT(Halyard({"ckpt", "show", "out", "--checkpoint=60"}).output, testing::HasSubstr("step 60 "));
  EXPECT_EQ(Halyard({"ckpt", "show", "out", "--checkpoint=10"}).status, 2);
  EXPECT_TRUE(Identical("out", "out/checkpoints/step-000000064"));
  const Finished diff = Halyard({"ckpt", "diff", "out", "out/checkpoints/step-000000060"});
  EXPECT_EQ(diff.status, 1);
  EXPECT_THAT(diff.output, testing::HasSubstr("hidden/kernel:velocity"));
  EXPECT_EQ(Halyard({"ckpt", "export", "out", "--out=model.safetensors"}).status, 0);
  EXPECT_THAT(ReadTestFile(folder_ / "model.safetensors"),
              testing::HasSubstr(R"("hidden/kernel":{"dtype":"F32","shape":[400,128])"));
  EXPECT_EQ(Halyard({"ckpt", "verify", "out"}).status, 0);
  const Path table = folder_ / "out/checkpoints/step-000000060/state.sst";
  WriteTestFile(table, "x" + ReadTestFile(table).substr(1));
  EXPECT_EQ(Halyard({"ckpt", "verify", "out"}).status, 1);
}

}  // namespace
}  // namespace halyard
