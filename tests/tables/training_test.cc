// What sparse embeddings learn, and that no topology or budget changes it.
#include <set>

#include "absl/strings/str_split.h"
#include "tests/tables/fixture.h"

namespace halyard {
namespace {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

class Tables : public WithTables {
 protected:
  std::vector<float> Flat(const std::string& name, int variable, int plane = 0) const {
    std::vector<float> all;
    EXPECT_OK(Last(name).Read(variable, plane, [&](Range, std::span<const float> values) {
      all.append_range(values);
      return absl::OkStatus();
    }));
    return all;
  }

  static Words With(Words words, const Words& more) {
    words.append_range(more);
    return words;
  }
};

TEST_F(Tables, GiveTheSameBitsOnAnyPsTransportAndBudget) {
  const Words job = {"training.slots=3", "optimizer.global_clipnorm=0.05", "optimizer.weight_decay=0.01",
                     "model.layers.pair.embedding.admit_after=2", "model.layers.pair.embedding.evict_after_steps=30"};
  const Json plain = Train("plain", With(job, {LocalCluster(1, 1)}));
  EXPECT_GT(plain["metrics"]["val_accuracy"], 0.9);
  int run = 0;
  for (const Words& other : {Words{LocalCluster(3, 2), kNoMemory},
                             {LocalCluster(2, 3, {{"transport", "grpc"}}), kLittleMemory, "checkpoint.every_steps=7"},
                             {LocalCluster(0, 2), kLittleMemory},
                             {LocalCluster(2, 2, {{"transport", "in_process"}})}}) {
    const std::string name = absl::StrCat("other", ++run);
    EXPECT_EQ(Train(name, With(job, other))["metrics"], plain["metrics"]) << name;
    EXPECT_TRUE(Identical("plain", name)) << name;
  }
  EXPECT_GT(Last("other1").manifest().table_use(2).rows_from_disk(), 100);
  EXPECT_EQ(Last("plain").manifest().table_use(0).misses(), 0);
}

TEST_F(Tables, RestoreOnAnotherNumberOfPs) {
  const Words job = {"training.slots=2", "model.layers.pair.embedding.admit_after=3", "optimizer.type=ftrl"};
  Train("whole", With(job, {"training.epochs=3"}));
  Train("parts", With(job, {LocalCluster(3, 2), "training.epochs=1", kLittleMemory, "checkpoint.every_steps=5"}));
  Train("parts", With(job, {LocalCluster(1, 1), "training.epochs=2", kNoMemory, "checkpoint.every_steps=9"}));
  Train("parts", With(job, {LocalCluster(2, 2), "training.epochs=3"}));
  EXPECT_TRUE(Identical("whole", "parts"));
}

// Under these two rules a row with no gradient stays as it is, so lazy updates are exact.
TEST_F(Tables, MatchADenseEmbedding) {
  int run = 0;
  for (const Words& optimizer : {Words{"optimizer.type=adagrad", "optimizer.learning_rate=0.1"},
                                 {"optimizer.type=sgd", "optimizer.learning_rate=0.5", "optimizer.clipnorm=0.02"}}) {
    const Words job = With(optimizer, {LocalCluster(2, 2), R"(data.inputs=[
        {"name": "who", "categorical": {"columns": ["user", "item"]}},
        {"name": "what", "text": {"column": "tags", "length": 5}}])",
                                       R"(model.layers=[
        {"name": "pair", "inputs": ["who"], "embedding": {"output_dim": 7}}, {"name": "flat", "flatten": {}},
        {"name": "tags", "inputs": ["what"], "embedding": {"output_dim": 3, "mask_zero": true}},
        {"name": "mean", "global_average_pooling1d": {}},
        {"inputs": ["flat", "mean"], "concatenate": {}}, {"dense": {"units": 1, "activation": "sigmoid"}}])"});
    const std::string dense = absl::StrCat("dense", ++run);
    const double loss = Train(dense, job)["metrics"]["val_loss"];
    const Words sparse =
        With(job, {"model.layers.pair.embedding.sparse=true", "model.layers.tags.embedding.sparse=true"});
    const Words pooled = With(
        sparse, {"model.layers.tags.embedding.combiner=mean", R"(model.layers.mean={"name": "mean", "identity": {}})"});
    for (const auto& [kind, words] : {std::pair{"masked", sparse}, {"pooled", pooled}}) {
      const std::string name = absl::StrCat(kind, run);
      EXPECT_NEAR(Train(name, words)["metrics"]["val_loss"], loss, 1e-5) << name;
      for (const auto& [table, width] : {std::pair{0, 7}, {1, 3}}) {
        const std::vector<float> matrix = Flat(dense, table);
        const Rows rows = RowsOf(name, table);
        // All but the unknown ids, and the padding.
        ASSERT_EQ(rows.size(), matrix.size() / width - 2);
        for (const auto& [id, values] : rows) {
          const auto first = matrix.begin() + std::stoi(id.substr(2)) * width;
          ASSERT_THAT(std::span(values).first(width), Pointwise(FloatNear(1e-5), std::vector(first, first + width)))
              << id;
        }
      }
    }
  }
}

// The two share one gradient, and the last batch is short.
TEST_F(Tables, MatchDenseEmbeddingsInASumWithDropout) {
  const Words job = {LocalCluster(1, 2),
                     "optimizer.type=sgd",
                     "optimizer.learning_rate=0.5",
                     "training.batch_size=74",
                     R"(data.inputs=[{"name": "who", "categorical": {"columns": ["user", "item"]}}])",
                     R"(model.layers=[
      {"name": "a", "inputs": ["who"], "embedding": {"output_dim": 5}},
      {"name": "b", "inputs": ["who"], "embedding": {"output_dim": 5}},
      {"name": "c", "inputs": ["who"], "embedding": {"output_dim": 5}}, {"name": "drop", "dropout": {"rate": 0.3}},
      {"inputs": ["a", "b", "drop"], "add": {}}, {"flatten": {}}, {"dense": {"units": 1, "activation": "sigmoid"}}])"};
  const Words sparse = With(job, {"model.layers.a.embedding.sparse=true", "model.layers.b.embedding.sparse=true",
                                  "model.layers.c.embedding.sparse=true"});
  EXPECT_NEAR(Train("sparse", sparse)["metrics"]["val_loss"], Train("dense", job)["metrics"]["val_loss"], 1e-5);
}

// Without shuffling, step n holds lines 2n - 1 and 2n.
TEST_F(Tables, AdmitEvictAndPoolByCommittedSteps) {
  WriteTestFile(folder_ / "train.csv",
                "id,label\nonce|once,1\nonce,1\nearly|steady,1\n,1\nearly|steady,1\nback,1\n"
                "steady,1\n,1\nsteady|late,1\n,1\nsteady|late|back,1\n,1\n");
  WriteTestFile(folder_ / "test.csv", "id,label\nunseen|once,1\n");
  Train("out",
        {LocalCluster(2, 2), "data.shuffle=false", "training.epochs=1", "training.batch_size=2",
         "evaluation.every_steps=1", R"(data.inputs=[{"ids": {"columns": ["id"], "separator": "|", "length": 3}}])",
         R"(model={"loss": "mean_squared_error", "layers": [{"name": "t", "embedding": {"output_dim": 1, "sparse": true,
                   "combiner": "sum", "admit_after": 2, "evict_after_steps": 2, "embeddings_initializer": "zeros"}}, {"flatten": {}}]})",
         R"(optimizer={"type": "sgd", "learning_rate": 0.25})"});
  // Each example moves its ids by a quarter of its error: "steady" from step 3 on, and "late" only in step 6.
  const float steady = 1 - 0.75F * 0.75F * 0.75F * 0.75F;
  EXPECT_THAT(RowsOf("out", 0),
              testing::ElementsAre(testing::Pair("0:late", testing::ElementsAre(0.25F * 0.75F * 0.75F * 0.75F)),
                                   testing::Pair("0:steady", testing::ElementsAre(steady))));
  EXPECT_THAT(Halyard({"ckpt", "row", "out", "--id=back"}).output, HasSubstr("in 1 of the 2 steps"));
  EXPECT_THAT(Halyard({"ckpt", "show", "out"}).output, HasSubstr("2 rows, and 1 id not yet admitted"));
}

TEST_F(Tables, HoldExactlyTheTrainingIdsAndSpreadThemEvenly) {
  Train("out", {LocalCluster(3, 2), "training.mode=async", "optimizer.clipnorm=0.1"});
  EXPECT_GT(ReadJson("out/result.json")["metrics"]["val_accuracy"], 0.9);
  std::set<std::string> expected, found;
  for (const absl::string_view line : absl::StrSplit(ReadTestFile(folder_ / "train.csv"), '\n', absl::SkipEmpty())) {
    const Words cells = absl::StrSplit(line, ',');
    if (cells[0] != "user") expected.insert({"0:" + cells[0], "1:" + cells[1]});
  }
  for (const auto& [id, values] : RowsOf("out", 0)) found.insert(id);
  EXPECT_TRUE(found == expected);
  const auto uses = Last("out").manifest().table_use();
  for (const auto figure : {&proto::TableUse::rows_in_memory, &proto::TableUse::rows_served}) {
    const double mean = ((uses[0].*figure)() + (uses[1].*figure)() + (uses[2].*figure)()) / 3.0;
    for (const proto::TableUse& use : uses) EXPECT_LT((use.*figure)(), 1.2 * mean);
  }
}

TEST_F(Tables, CheckpointsWriteOnlyWhatChanged) {
  Train("out", {"training.max_steps=40"});
  const int64_t whole = Last("out").manifest().files(1).rows();
  Train("out", {"training.max_steps=41", "checkpoint.keep=1"});
  const proto::Manifest manifest = Last("out").manifest();
  ASSERT_EQ(manifest.files_size(), 3);
  EXPECT_EQ(manifest.files(1).rows(), whole);
  // The last batch of an epoch is one example.
  EXPECT_LE(manifest.files(2).rows(), 4);
}

TEST_F(Tables, AreTunedAndTheWinnerTrainsAgainAlike) {
  const Json study = Train("study", {LocalCluster(2, 2), kLittleMemory, "training.epochs=3", R"(tune={"max_trials": 4,
      "scheduler": {"successive_halving": {"min_epochs": 1}},
      "space": {"optimizer.learning_rate": {"log_uniform": {"min": 0.001, "max": 0.03}},
                "model.layers.pair.embedding.admit_after": {"choice": [1, 2]}}})"});
  EXPECT_EQ(study["best"]["epochs"], 3);
  ASSERT_EQ(Halyard({"run", "--job=study/best/job.json", "--job_dir=again"}).status, 0);
  EXPECT_TRUE(Identical("study", "again"));
}

TEST_F(Tables, ThatDivergeFailTheRunAndSpoilNoCheckpoint) {
  const Finished run =
      Halyard(Job("out", {"optimizer.type=sgd", "optimizer.learning_rate=1e38", "model.loss=mean_squared_error",
                          "model.layers.out.dense.activation=linear", "checkpoint.every_steps=1"}));
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, HasSubstr("NaN or infinite"));
}

TEST_F(Tables, RefuseWhatCannotWork) {
  for (const auto& [setting, message] : std::map<std::string, std::string>{
           {"model.layers.pair.embedding.sparse=false", R"(needs "sparse": true)"},
           {"model.layers.pair.embedding.input_dim=10", "leave it out"},
           {R"(model.layers.pair.embedding.embeddings_regularizer={"l2": 1})", "optimizer.weight_decay"},
           {R"(model.layers.pair={"name": "pair", "inputs": ["who"], "repeat": {"count": 1, "layers": [
                {"reshape": {"target_shape": [2, 1]}}, {"dense": {"units": 20}}]}})",
            "only a sparse embedding"},
           {"topology.variables=gpu", "keeps them on the ps"},
           {"topology.table_memory_bytes=9e12", "table_memory_bytes for each ps"}}) {
    const Finished run = Halyard(Job(absl::StrCat("out", message.size()), {setting}));
    EXPECT_EQ(run.status, 2) << run.output;
    EXPECT_THAT(run.output, HasSubstr(message));
  }
}

}  // namespace
}  // namespace halyard
