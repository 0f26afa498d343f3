#include "tests/harness.h"

namespace halyard {
namespace {

class BadInputs : public EndToEnd {
 protected:
  // One line that holds `message`, exit status 2, and no job folder. The fixture checks that nothing is left running.
  void ExpectRefused(const Words& more, const std::string& message) {
    const Finished run = Halyard(Job("refused", more));
    EXPECT_EQ(run.status, 2) << run.output;
    EXPECT_THAT(run.output, testing::AllOf(testing::MatchesRegex("error: [^\n]*\n"), testing::HasSubstr(message)));
    EXPECT_FALSE(Exists(folder_ / "refused"));
  }
};

TEST_F(BadInputs, JobAndClusterFiles) {
  ExpectRefused({"training.batchsize=4"}, "training.batchsize: unknown field; did you mean \"batch_size\"?");
  ExpectRefused({"--clutser=x"}, "did you mean \"cluster\"?");
  ExpectRefused({"--cluster=absent.json"}, "absent.json: No such file");
  ExpectRefused({LocalCluster(1, 1, {{"transprot", "grpc"}})}, "did you mean \"transport\"?");
  ExpectRefused({LocalCluster(1, 1), "topology.ps=2"}, "topology.ps is 2, but the cluster has 1 ps");
  WriteTestFile(folder_ / "job.json", "{\n  \"name\": \"a\"\n  \"data\": {}\n}");
  ExpectRefused({}, "job.json: not valid JSON: parse error at line 3");
}

TEST_F(BadInputs, DataFiles) {
  ExpectRefused({"data.validation.idx.labels=absent"}, "absent: No such file");
  ExpectRefused({"model.layers.output.dense.units=3"}, "has label 3, which is out of range");
  WriteTestFile(folder_ / "train-images", ReadTestFile(folder_ / "train-images").substr(0, 5000));
  ExpectRefused({}, "train-images is truncated");
}

TEST_F(BadInputs, LayersThatDoNotFit) {
  ExpectRefused({"model.layers.edges.conv2d.kernel_size=13"},
                "model.layers.edges: its window of (13, 13) does not fit");
  ExpectRefused({"model.layers.flatten=null"}, "add a flatten layer");
}

TEST_F(BadInputs, OptimizerSettingsThatWouldHaveNoEffect) {
  ExpectRefused({"optimizer.clipnorm=1", "optimizer.clipvalue=1"}, "give only one of clipvalue");
  ExpectRefused({"optimizer=adamw", R"(optimizer.exclude_from_weight_decay=["baias"])"}, "no variable's name contains");
  ExpectRefused({R"(optimizer.schedule.piecewise={"boundaries": [3, 2], "factors": [1, 1]})"}, "must come after");
  ExpectRefused({R"(optimizer.schedule.exponential={"decay_rate": 0.5})"}, "needs decay_steps or decay_epochs");
  ExpectRefused({"training.early_stopping.monitor=val_auc"}, "the job does not produce \"val_auc\"");
  ExpectRefused({"training.warm_start=job.json"}, "it is not a safetensors file");
}

TEST_F(BadInputs, AModelThatCannotFitIsRefusedWithTheFigures) {
  const Finished run =
      Halyard(Job("out", {LocalCluster(1, 1), "model.layers.hidden.dense.units=5000000", "training.slots=4096"}));
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.output, testing::ContainsRegex("error: the model, with [0-9,]+ parameters .* needs .* which has"));
}

TEST_F(BadInputs, ABusyPortOfAnyRole) {
  int port = 0;
  const Descriptor busy = ListenOnAnyPort(port);
  for (const char* role : {"chief", "ps", "worker"}) {
    Json file = {{"launch", "local"}};
    for (const char* each : {"chief", "ps", "worker"}) file["cluster"][each] = {"localhost:0"};
    file["cluster"][role] = {absl::StrCat("localhost:", port)};
    WriteTestFile(folder_ / "busy.json", JsonText(file));
    ExpectRefused({"--cluster=busy.json"},
                  absl::StrCat("cannot listen on localhost:", port, ": Address already in use"));
  }
}

TEST_F(BadInputs, AFolderWithOtherWorkIsLeftAlone) {
  const std::string mine = ReadTestFile(folder_ / "job.json");
  EXPECT_THAT(Halyard(Job(".")).output, testing::HasSubstr("its job.json would be overwritten"));
  EXPECT_EQ(ReadTestFile(folder_ / "job.json"), mine);
  const Json result = Train("out");
  for (const auto& [word, message] : {std::pair{"optimizer.learning_rate=0.5", "optimizer.learning_rate: 0.002 -> 0.5"},
                                      {"training.epochs=1", "training.epochs: 2 -> 1"}}) {
    const Finished run = Halyard(Job("out", {word}));
    EXPECT_EQ(run.status, 2);
    EXPECT_THAT(run.output, testing::HasSubstr(message));
  }
  EXPECT_EQ(ReadJson("out/result.json"), result);
}

TEST_F(BadInputs, ANanLossFailsTheRunAndNamesTheStep) {
  for (const std::string mode : {"sync", "async"}) {
    const Finished run = Halyard(Job(
        mode, {LocalCluster(2, 2), "training.mode=" + mode, R"(optimizer={"type": "sgd", "learning_rate": 1e30})"}));
    EXPECT_EQ(run.status, 1);
    EXPECT_THAT(run.output, testing::ContainsRegex("error: the loss became NaN or infinite at step [0-9]+;"));
    EXPECT_EQ(ReadJson(mode + "/result.json")["status"], "failed");
  }
}

}  // namespace
}  // namespace halyard
