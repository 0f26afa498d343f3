#include "base/testing.h"
#include "chief/mlflow/run.h"

namespace halyard {
namespace {

std::vector<int> StepsIn(const std::vector<LogTail::Record>& records) {
  std::vector<int> steps;
  steps.reserve(records.size());
  for (const LogTail::Record& record : records) steps.push_back(NumberIn(record.json, "step", -1));
  return steps;
}

TEST(LogTail, GivesEachFinishedLineOnceAndStartsAgainAfterARollback) {
  using testing::ElementsAre;
  const Path file = ScratchFolder() / "log";
  LogTail tail(file);
  EXPECT_THAT(tail.Next(9), testing::IsEmpty());
  WriteTestFile(file, "{\"step\":1}\n{\"step\":2}\n{\"step\":3}\n{\"st");
  EXPECT_THAT(StepsIn(tail.Next(2)), ElementsAre(1, 2));
  EXPECT_THAT(StepsIn(tail.Next(2)), ElementsAre(3));
  WriteTestFile(file, "{\"step\":1}\n{\"step\":2}\n{\"step\":3}\n{\"step\":4}\n");
  EXPECT_THAT(StepsIn(tail.Next(9)), ElementsAre(4));
  WriteTestFile(file, "{\"step\":1}\n{\"step\":5}\n{\"step\":6}\n{\"step\":7}\n{\"step\":8}\n");
  EXPECT_THAT(StepsIn(tail.Next(9)), ElementsAre(1, 5, 6, 7, 8));
  EXPECT_THAT(tail.Next(9), testing::IsEmpty());
}

TEST(MlflowKey, KeepsPlainNamesAndTellsOthersApart) {
  for (const char* name : {"val_loss", "train/top-5 acc", "model.layers.0.dense.units"})
    EXPECT_EQ(MlflowKey(name), name);
  std::set<std::string> keys;
  for (const std::string& name : std::vector<std::string>{"a<b", "a>b", "../x", "/x", "x/", "a//b", "a/../b", ".", "",
                                                          "é", "è", std::string(300, 'x')}) {
    EXPECT_THAT(MlflowKey(name), testing::MatchesRegex("[-_a-z0-9]{1,250}")) << name;
    EXPECT_TRUE(keys.insert(MlflowKey(name)).second) << name;
  }
}

TEST(MlflowClient, KeepsAPasswordOutOfItsUriAndRefusesAMalformedOne) {
  EXPECT_EQ(MlflowClient::Create("https://me:p%40ss@localhost/mlflow/").value()->uri(), "https://localhost/mlflow");
  for (const char* uri : {"http://", "http://localhost:port", "http://local host", "http://localhost/a\r\nb"}) {
    EXPECT_REFUSED(MlflowClient::Create(uri), "http://host[:port][/path]");
  }
}

}  // namespace
}  // namespace halyard
