// Roles that are each started on their own.
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

class Hosts : public EndToEnd {
 protected:
  static bool Says(const Process& process, const std::string& text) {
    return Eventually([&] { return process.Output().find(text) != std::string::npos; });
  }
};

TEST_F(Hosts, StartInAnyOrderAndMatchALocalLaunch) {
  Train("local", {LocalCluster(1, 2)});
  for (const bool chief_first : {true, false}) {
    const std::string name = chief_first ? "first" : "last";
    const std::string cluster = ExternalCluster(1, 2);
    const std::string credential = "--credential=" + name + ".pem";
    std::vector<std::unique_ptr<Process>> roles;
    const auto start_chief = [&] {
      roles.push_back(Start("chief", {cluster, credential, "--job=job.json", "--job_dir=" + name}));
    };
    if (chief_first) start_chief();
    roles.push_back(Start("worker", {cluster, credential, "--index=1"}));
    roles.push_back(Start("ps", {cluster, credential, "--index", "0"}));
    EXPECT_TRUE(Says(*roles[0], chief_first ? "worker 0 at localhost:" : "the credential, which the chief creates"));
    roles.push_back(Start("halyard", {"worker", cluster, credential, "--index=0"}));
    if (!chief_first) start_chief();
    for (const auto& role : roles) EXPECT_EQ(role->Wait(), 0) << role->Output();
    EXPECT_TRUE(Identical("local", name));
  }
}

TEST_F(Hosts, TakeTheirRolesFromTfConfig) {
  Json config = ReadJson(ExternalCluster(1, 1).substr(sizeof "--cluster"));
  std::vector<std::unique_ptr<Process>> roles;
  for (const char* role : {"worker", "chief", "ps"}) {
    config["task"] = {{"type", role}, {"index", 0}};
    roles.push_back(Start("halyard", Job("out"), {"TF_CONFIG=" + JsonText(config)}));
  }
  for (const auto& role : roles) EXPECT_EQ(role->Wait(), 0) << role->Output();
  EXPECT_EQ(ReadJson("out/result.json")["steps"], 64);
}

TEST_F(Hosts, ExitWithTheJobsStatus) {
  for (const auto& [word, status] : {std::pair{"optimizer.learning_rate=1e30", 1}, {"training.epohcs=1", 2}}) {
    const std::string cluster = ExternalCluster(0, 1);
    const auto worker = Start("worker", {cluster, "--index=0"});
    EXPECT_EQ(Halyard(Job("out", {cluster, word})).status, status);
    EXPECT_EQ(worker->Wait(), status) << worker->Output();
  }
}

TEST_F(Hosts, WithTheWrongCredentialAreNeverAdmittedAndBothEndsSayWhy) {
  const std::string cluster = ExternalCluster(0, 1, {{"wait_seconds", 1.5}});
  ASSERT_EQ(Halyard({"credential", "new", "--credential=other.pem"}).status, 0);
  const auto chief = Start("halyard", Job("out", {cluster}));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "out/folder.json"); }));
  const Finished worker = Halyard({"worker", cluster, "--index=0", "--credential=other.pem"});
  EXPECT_EQ(worker.status, 1);
  EXPECT_THAT(worker.output,
              testing::ContainsRegex("gave up after 1.5s waiting for the chief at .*chief's credential"));
  EXPECT_EQ(chief->Wait(), 1);
  EXPECT_THAT(chief->Output(), testing::ContainsRegex("waiting for worker 0 at .*without the chief's credential"));
}

TEST_F(Hosts, NeverTrainOnAStaleCopyOfTheData) {
  Train("local", {LocalCluster(0, 1)});
  const std::string cluster = ExternalCluster(0, 1, {{"transport", "grpc"}});
  const auto chief = Start("halyard", Job("out", {cluster}));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "out/folder.json"); }));
  WriteData("train", 1001, 9);
  ASSERT_OK(RemoveTree(folder_ / "test-images"));
  const Finished worker = Halyard({"worker", cluster, "--index=0"});
  EXPECT_THAT(worker.output, testing::AllOf(HasSubstr("differs from the chief's"), HasSubstr("No such file")));
  EXPECT_EQ(chief->Wait(), 0) << chief->Output();
  EXPECT_TRUE(Identical("local", "out"));
}

TEST_F(Hosts, TwoChiefsNeverShareAFolder) {
  const auto waiting = Start("halyard", Job("out", {ExternalCluster(0, 1)}));
  ASSERT_TRUE(Eventually([&] { return Exists(folder_ / "out/folder.json"); }));
  const Finished second = Halyard(Job("out"));
  EXPECT_EQ(second.status, 2);
  EXPECT_THAT(second.output, HasSubstr("another chief is running"));
}

}  // namespace
}  // namespace halyard
