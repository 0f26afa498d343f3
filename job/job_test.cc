#include "job/job.h"

#include "base/testing.h"
#include "job/json_path.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr char kJob[] = R"({
  "data": {"train": {"idx": {"images": "../images", "labels": "/labels"}}},
  "model": {
    "layers": [{"max_pooling2d": {"pool_size": 3}}, {"name": "hidden", "dense": {"units": 8}},
               {"dense": {"units": 4}}, {"dense": {"units": 2, "activation": "softmax"}}],
    "loss": "sparse_categorical_crossentropy"
  },
  "optimizer": "adam",
  "training": {"epochs": 1}
})";

absl::StatusOr<proto::Job> Load(const std::vector<std::string>& overrides) {
  return LoadJob(WriteTestFile(ScratchFolder() / "jobs/small.json", kJob), overrides);
}

TEST(Job, GetsKerasDefaults) {
  const Json job = ToJson(Load({}).value());
  EXPECT_EQ(job["name"], "small");
  EXPECT_EQ(JsonText(job["optimizer"]),
            R"({"type":"adam","learning_rate":0.001,"beta_1":0.9,"beta_2":0.999,"amsgrad":false,"epsilon":1e-07})");
  EXPECT_EQ(job["model"]["layers"][0]["max_pooling2d"]["strides"], Json({3, 3}));
  EXPECT_EQ(job["model"]["layers"][3]["name"], "dense_1");
  EXPECT_EQ(job["training"]["batch_size"], 32);
}

TEST(Job, WrittenOutItReadsBackTheSame) {
  const Json job = ToJson(Load({"training.seed=9007199254740993", "tune.max_trials=2",
                                R"(tune.space.optimizer={"choice": ["sgd", {"type": "adam"}]})"})
                              .value());
  EXPECT_EQ(job["training"]["seed"].get<int64_t>(), 9007199254740993);
  EXPECT_EQ(ToJson(ParseJob(job, "/elsewhere").value()), job);
}

TEST(Job, FileNamesResolveAgainstWhoeverGaveThem) {
  const Path folder = ScratchFolder();
  const proto::Job job = LoadJob(WriteTestFile(folder / "jobs/a.json", kJob), {"data.train.idx.labels=mine"}).value();
  EXPECT_EQ(job.data().train().idx().images(), folder / "images");
  EXPECT_EQ(job.data().train().idx().labels(), CallerFolder() / "mine");
}

TEST(Job, OverridesReachAnyField) {
  const proto::Job job =
      Load({"model.layers.hidden.dense.units=64", "model.layers.2.dense.units=5", "model.layers.max_pooling2d=null",
            "model.layers.dense_1.dense.activation=linear", "model.loss.from_logits=true", "training.mode=async",
            "training.epochs=null", "training.max_steps=1e3"})
          .value();
  ASSERT_EQ(job.model().layers_size(), 3);
  EXPECT_EQ(job.model().layers(0).dense().units(), 64);
  EXPECT_EQ(job.model().layers(1).dense().units(), 5);
  EXPECT_TRUE(job.model().loss().from_logits());
  EXPECT_EQ(job.training().mode(), proto::Training::async);
  EXPECT_FALSE(job.training().has_epochs());
  EXPECT_EQ(job.training().max_steps(), 1000);
}

TEST(Job, NoSettingIsIgnored) {
  const std::pair<std::string, std::string> cases[] = {
      {"training.epohcs=2", "training.epohcs: unknown field; did you mean \"epochs\"?"},
      {"training.epohcs=null", "training.epohcs: unknown field"},
      {"model.layers.hiden.dense.units=2", "no entry \"hiden\"; did you mean \"hidden\"?"},
      {"model.layers.hidden.dense.activation=Relu", "did you mean \"relu\"?"},
      {"model.layers.hidden.dense.units=0", "model.layers.hidden.dense.units: expected at least 1, found 0"},
      {"model.layers.hidden.dense.units=1.5", "expected a whole number"},
      {"model.layers.hidden.dense.units=1e10", "expected a smaller number"},
      {"model.layers.hidden.dense.units=null", "units is missing"},
      {"model.layers.hidden.dropout.rate=0.5", "has both dense and dropout"},
      {"model.layers.hidden.dense=null", "needs one of dense, conv2d"},
      {"model.layers.2.name=hidden", "two layers are named \"hidden\""},
      {"model.layers.2.name=a.b", "cannot name a layer"},
      {"model.metrics=accuracy", "expected a list"},
      {R"(data.validation_split="0.2")", "expected a number or an object"},
      {"optimizer=1", "expected text in quotes or an object"},
      {"optimizer.momentum=0.9", "optimizer.momentum: adam does not take it"},
      {"training.epochs=null", "needs an end"},
      {"training.epochs.x=1", "training.epochs is 1, which has no field \"x\""},
      {"training.max_staleness=1", "only async mode"},
      {"training={", "not valid JSON"},
      {"epochs", "neither a --flag nor path=value"},
      {R"(tune={"max_trials": 2, "objective": "val_loss", "space": {"a": {"choice": [1]}}})", "does not produce"},
  };
  for (const auto& [word, message] : cases) EXPECT_REFUSED(Load({word}), message);
}

TEST(Job, DefaultsThatDependOnATunedFieldFollowEachTrial) {
  const proto::Job study = Load({"tune.max_trials=2", R"(tune.space.optimizer.type={"choice": ["sgd", "adam"]})",
                                 R"(tune.space.model.layers.0.max_pooling2d.pool_size={"choice": [2, 4]})"})
                               .value();
  const proto::Job trial =
      TrialJob(study, {{"optimizer.type", "sgd"}, {"model.layers.0.max_pooling2d.pool_size", 4}}).value();
  EXPECT_FALSE(trial.has_tune());
  EXPECT_EQ(trial.optimizer().learning_rate(), 0.01);
  EXPECT_THAT(trial.model().layers(0).max_pooling2d().strides(), testing::ElementsAre(4, 4));
}

TEST(JsonPath, ReachesIntoTheSpacesDottedKeys) {
  Json job = ParseJson(R"({"tune": {"space": {"a.b": {"uniform": {"min": 0}}, "c": {}}}})").value();
  ASSERT_OK(SetPath(job, "tune.space.a.b.uniform.min", 3));
  ASSERT_OK(SetPath(job, "tune.space.c", nullptr));
  EXPECT_EQ(Flatten(job), (std::map<std::string, Json>{{"tune.space.a.b.uniform.min", 3}}));
  EXPECT_REFUSED(SetPath(job, "tune.space.c", nullptr), "no such entry");
}

}  // namespace
}  // namespace halyard
