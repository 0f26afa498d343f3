// Whole jobs on a GPU. All but the first are skipped without one.
#include <csignal>

#include "nn/backend/gpu.h"
#include "storage/checkpoint_store.h"
#include "storage/inspect.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;
using NoGpu = EndToEnd;

TEST_F(NoGpu, AskingForOneIsAnErrorThatSaysWhy) {
  const auto chief = Start("halyard", Job("out", {"topology.gpus_per_worker=1"}), {"CUDA_VISIBLE_DEVICES="});
  EXPECT_EQ(chief->Wait(), 2);
  EXPECT_THAT(chief->Output(),
              testing::ContainsRegex("needs a GPU, but worker 0 on .* has none: (there is no|CUDA: )"));
}

class Gpu : public EndToEnd {
 protected:
  void SetUp() override {
    const absl::StatusOr<GpuBackend*> backend = GpuBackend::Load();
    if (!backend.ok()) GTEST_SKIP() << backend.status().message();
    name_ = (*backend)->gpus()[0].name;
  }

  // Workers share the first card.
  Json TrainOnGpu(const std::string& name, Words words, Words environment = {}) {
    words.insert(words.begin(), "topology.gpus_per_worker=null");
    environment.emplace_back("CUDA_VISIBLE_DEVICES=0");
    const auto chief = Start("halyard", Job(name, words), environment);
    EXPECT_EQ(chief->Wait(), 0) << chief->Output();
    EXPECT_THAT(chief->Output(), HasSubstr("device " + name_));
    Json result = ReadJson(name + "/result.json");
    EXPECT_EQ(result["device"], name_);
    return result;
  }

  double LargestDifference(const std::string& a, const std::string& b) const {
    const auto last = [&](const std::string& name) {
      return CheckpointStore(folder_ / name).OpenNewestWhole().value().value();
    };
    const std::vector<Difference> differences = Compare(last(a), last(b)).value();
    double largest = 0;
    for (const Difference& difference : differences) {
      largest = std::max(largest, difference.mismatch.empty() ? difference.largest : 1);
    }
    return largest;
  }

  std::string name_;
};

TEST_F(Gpu, LearnsInEveryModePrecisionAndPlaceOfVariables) {
  for (const std::string variables : {"gpu", "cpu"}) {
    for (const auto& [mode, precision] : {std::pair{"sync", "bfloat16"}, {"async", "float32"}}) {
      const Json result =
          TrainOnGpu(variables + mode,
                     {LocalCluster(2, 2), "topology.variables=" + variables, absl::StrCat("training.mode=", mode),
                      absl::StrCat("training.precision=", precision), "training.epochs=3"});
      EXPECT_GT(result["metrics"]["val_accuracy"], 0.9);
      EXPECT_EQ(result["variables"], variables);
    }
  }
}

TEST_F(Gpu, TrainsSparseTablesAsTheCpuDoesOnAnyPs) {
  const auto job = [&](int ps, const std::string& more) -> Words {
    return {LocalCluster(ps, 2), more, R"(optimizer={"type": "adagrad", "learning_rate": 0.1})",
            R"(data={"inputs": [{"ids": {"columns": ["id*"]}}], "validation_split": 0.2, "train": {"synthetic":
                {"examples": 2000, "shape": [1], "classes": 2, "ids": {"columns": 5, "count": 900, "zipf": 1.1}}}})",
            R"(model={"loss": "binary_crossentropy", "layers": [{"embedding": {"output_dim": 12, "sparse": true}},
                {"dot_interaction": {}}, {"dense": {"units": 1, "activation": "sigmoid"}}]})"};
  };
  Train("cpu", job(1, "topology.gpus_per_worker=0"));
  EXPECT_EQ(TrainOnGpu("gpu", job(1, "checkpoint.keep=1"))["variables"], "cpu");
  EXPECT_LT(LargestDifference("cpu", "gpu"), 0.01);
  TrainOnGpu("spilt", job(3, "topology.table_memory_bytes=65536"));
  EXPECT_TRUE(Identical("gpu", "spilt"));
}

TEST_F(Gpu, ASyncRunIsBitIdenticalWhereverItsReplicasAndDataLie) {
  EXPECT_EQ(TrainOnGpu("two", {LocalCluster(1, 2)})["variables"], "gpu");
  TrainOnGpu("streamed", {"training.slots=2"}, {"HALYARD_GPU_DATA_BYTES=0"});
  EXPECT_TRUE(Identical("two", "streamed"));
  EXPECT_EQ(
      TrainOnGpu("cards", {LocalCluster(2, 1), "topology.gpus_per_worker=2"}, {"HALYARD_SPLIT_GPU=2"})["variables"],
      "cpu");
  TrainOnGpu("remote", {LocalCluster(1, 2, {{"transport", "grpc"}}), "topology.variables=cpu"});
  EXPECT_TRUE(Identical("cards", "remote"));
}

TEST_F(Gpu, CheckpointsMoveBetweenCpuAndGpu) {
  const Words job = {"optimizer.type=sgd", "optimizer.momentum=0.9", "optimizer.learning_rate=0.02",
                     "training.slots=1"};
  const auto until = [&](int steps, const std::string& gpus) {
    Words words = job;
    words.insert(words.end(), {absl::StrCat("training.max_steps=", steps), "topology.gpus_per_worker=" + gpus});
    return words;
  };
  Train("cpu", until(9, "0"));
  Train("moved", until(3, "0"));
  TrainOnGpu("moved", until(6, "1"));
  Train("moved", until(9, "0"));
  EXPECT_LT(LargestDifference("cpu", "moved"), 5e-4);
}

TEST_F(Gpu, AKilledOwnerChangesNothing) {
  const Words words = {LocalCluster(1, 2), "training.epochs=60", "checkpoint.every_steps=20",
                       "topology.gpus_per_worker=0.5"};
  const auto chief = Start("halyard", Job("killed", words), {"CUDA_VISIBLE_DEVICES=0"});
  ASSERT_TRUE(Eventually([&] { return CheckpointStore(folder_ / "killed").Steps().size() > 2; }));
  const pid_t owner = PidOf("killed", "worker", 0);
  ASSERT_GT(owner, 0);
  kill(owner, SIGKILL);
  EXPECT_EQ(chief->Wait(), 0) << chief->Output();
  EXPECT_EQ(ReadJson("killed/result.json")["recoveries"], 1);
  TrainOnGpu("calm", words);
  EXPECT_TRUE(Identical("calm", "killed"));
}

TEST_F(Gpu, AStudyPacksTrialsAndOneThatIsTooLargeFailsAlone) {
  const Json result = TrainOnGpu("out", {"training.epochs=3", "training.slots=64", R"(tune={"max_trials": 9, "space": {
      "optimizer.learning_rate": {"choice": [0.001, 0.002, 1e30]}, "model.layers.hidden.dense.units": {"choice": [16, 32, 5000000]}}})"});
  EXPECT_EQ(ReadJson("out/job.json")["tune"]["parallel_trials"], 8);
  for (const Json& trial : result["trials"]) {
    const bool huge = trial["parameters"]["model.layers.hidden.dense.units"] > 32;
    const bool wild = trial["parameters"]["optimizer.learning_rate"] > 1;
    EXPECT_THAT(trial.value("error", "none"), HasSubstr(huge ? "out of GPU memory" : wild ? "NaN" : "none"));
  }
  EXPECT_EQ(Halyard({"run", "--job=out/best/job.json", "--job_dir=again"}).status, 0);
  EXPECT_TRUE(Identical("out", "again"));
}

}  // namespace
}  // namespace halyard
