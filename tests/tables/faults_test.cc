// Tables keep the promises through the loss of any role.
#include <csignal>

#include "tests/tables/fixture.h"

namespace halyard {
namespace {

class TableFaults : public WithTables, public testing::WithParamInterface<const char*> {
 protected:
  std::string Cluster() { return LocalCluster(2, 2, {{"transport", GetParam()}}); }

  void Kill(const std::string& role, int index) {
    ASSERT_TRUE(Advances("out"));
    const pid_t pid = PidOf("out", role, index);
    ASSERT_GT(pid, 0);
    kill(pid, SIGKILL);
    ASSERT_TRUE(Eventually([&] { return PidOf("out", role, index) != pid; }));
  }
};

TEST_P(TableFaults, ASyncRunEndsBitIdenticalWhoeverIsKilled) {
  const Words job = {kEndless, "model.layers.pair.embedding.admit_after=2",
                     "model.layers.pair.embedding.evict_after_steps=35"};
  Words disturbed = job;
  disturbed.insert(disturbed.end(), {Cluster(), kLittleMemory, "checkpoint.every_steps=31"});
  auto chief = Start("halyard", Job("out", disturbed));
  for (const auto& [role, index] : {std::pair{"ps", 1}, {"worker", 0}, {"ps", 0}, {"worker", 1}}) Kill(role, index);
  ASSERT_TRUE(Advances("out"));
  // The count of recoveries outlives the chief only in a checkpoint, and one is whole once the next has begun.
  ASSERT_TRUE(Reaches("out", StepOf("out") + 3 * 31));
  chief.reset();
  chief = Start("halyard", Job("out", disturbed));
  ASSERT_TRUE(Reaches("out", StepOf("out") + 40));
  ExpectUndisturbedSoFar(*chief, "out", 2, job);
  EXPECT_GE(ReadJson("out/result.json")["recoveries"], 4);
}

// Each id is in one example, and is seen once for each time that its batch is applied.
TEST_P(TableFaults, AnAsyncRunCountsEveryExampleOnceAnEpoch) {
  constexpr int kIds = 3000;
  std::string table = "id,label\n";
  for (int id = 0; id < kIds; ++id) absl::StrAppend(&table, id, ",1\n");
  WriteTestFile(folder_ / "train.csv", table);
  const Words job = {Cluster(),
                     kLittleMemory,
                     "training.mode=async",
                     "training.batch_size=10",
                     "data.validation=null",
                     "checkpoint.every_seconds=0.05",
                     R"(data.inputs=[{"ids": {"columns": ["id"]}}])",
                     R"(model={"loss": "mean_squared_error", "layers": [
                        {"embedding": {"output_dim": 1, "sparse": true, "admit_after": 65535}}, {"flatten": {}}]})"};
  const auto lasting = [&](int64_t epochs) {
    Words words = job;
    words.push_back(absl::StrCat("training.epochs=", epochs));
    return words;
  };
  const auto chief = Start("halyard", Job("out", lasting(60'000)));
  for (const auto& [role, index] : {std::pair{"worker", 1}, {"ps", 0}, {"worker", 0}}) Kill(role, index);
  ASSERT_TRUE(Advances("out"));
  chief->Signal(SIGINT);
  chief->Wait();
  const int64_t steps = Last("out").manifest().progress().step();
  std::map<int, int> ids_by_sightings;
  ASSERT_OK(Last("out").tables().Rows()->ForEach([&](const Row& row) {
    ++ids_by_sightings[row.sightings];
    return absl::OkStatus();
  }));
  const int epochs = steps / 300, ahead = steps % 300 * 10;
  EXPECT_EQ(ids_by_sightings[epochs + 1], ahead);
  EXPECT_EQ(ids_by_sightings[epochs], epochs == 0 ? 0 : kIds - ahead);
}

TEST_P(TableFaults, APsWithoutADiskFailsTheRunAndSaysWhy) {
  const auto chief = Start("halyard", Job("out", {Cluster(), kNoMemory}), {"TMPDIR=" + (folder_ / "absent").string()});
  EXPECT_EQ(chief->Wait(), 1);
  EXPECT_THAT(chief->Output(), testing::ContainsRegex("ps [01].*absent.*set TMPDIR"));
}

INSTANTIATE_TEST_SUITE_P(Transports, TableFaults, testing::Values("automatic", "grpc"));

}  // namespace
}  // namespace halyard
