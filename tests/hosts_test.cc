// Roles that are each started on their own.
#include <poll.h>

#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

using Hosts = EndToEnd;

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

TEST_F(Hosts, WithTheWrongCredentialAreRefusedAndBothEndsSayHowToFixIt) {
  const std::string cluster = ExternalCluster(0, 1);
  ASSERT_EQ(Halyard({"credential", "new", "--credential=other.pem"}).status, 0);
  const auto chief = Start("halyard", Job("out", {cluster}));
  const Finished stranger = Halyard({"worker", cluster, "--index=0", "--credential=other.pem"});
  EXPECT_EQ(stranger.status, 2);
  EXPECT_THAT(stranger.output, testing::ContainsRegex("has another credential; replace .*other.pem with a copy"));
  EXPECT_TRUE(Says(*chief, "refused a connection without this cluster's credential"));
  EXPECT_TRUE(Says(*Start("worker", {cluster, "--index=0", "--insecure"}), "give --insecure to all roles or to none"));
  EXPECT_EQ(Halyard({"worker", cluster, "--index=0"}).status, 0);
  EXPECT_EQ(chief->Wait(), 0);
}

TEST_F(Hosts, OfAnotherClusterOrJobAreRefused) {
  const std::string cluster = ExternalCluster(0, 1);
  Json other = ReadJson(ExternalCluster(0, 1).substr(sizeof "--cluster"));
  other["cluster"]["chief"] = ReadJson(cluster.substr(sizeof "--cluster"))["cluster"]["chief"];
  WriteTestFile(folder_ / "other.json", JsonText(other));
  auto chief = Start("halyard", Job("first", {cluster, kEndless}));
  const Finished stranger = Halyard({"worker", "--cluster=other.json", "--index=0"});
  EXPECT_EQ(stranger.status, 2);
  EXPECT_THAT(stranger.output, HasSubstr("belongs to another cluster"));

  const auto worker = Start("worker", {cluster, "--index=0"});
  ASSERT_TRUE(Advances("first"));
  chief.reset();
  chief = Start("halyard", Job("second", {cluster}));
  EXPECT_EQ(worker->Wait(), 2);
  EXPECT_THAT(worker->Output(), testing::ContainsRegex("is left from the job in .*/first"));
  EXPECT_TRUE(Says(*chief, "refused a role from"));
}

TEST_F(Hosts, GiveUpOnAMissingRoleAndNameIt) {
  const std::string cluster = ExternalCluster(1, 1, {{"wait_seconds", 4}});
  auto ps = Start("ps", {cluster, "--index=0"});
  const auto worker = Start("worker", {cluster, "--index=0"});
  const auto chief = Start("halyard", Job("out", {cluster, kEndless}));
  ASSERT_TRUE(Advances("out"));
  ps.reset();
  for (Process* role : {chief.get(), worker.get()}) {
    EXPECT_EQ(role->Wait(), 1);
    EXPECT_THAT(role->Output(),
                testing::ContainsRegex("gave up after 4.0s waiting for ps 0 at localhost:[0-9]+ \\(lost\\)"));
  }
  const Finished orphan = Halyard({"worker", cluster, "--index=0"});
  EXPECT_EQ(orphan.status, 1);
  EXPECT_THAT(orphan.output, HasSubstr("gave up after 4.0s waiting for the chief at localhost:"));
}

TEST_F(Hosts, IgnoreProxyVariables) {
  int port = 0;
  const Descriptor silent = ListenOnAnyPort(port);
  Words environment;
  for (const char* name : {"grpc_proxy", "https_proxy", "http_proxy", "HTTPS_PROXY", "HTTP_PROXY", "all_proxy"}) {
    environment.push_back(absl::StrCat(name, "=http://127.0.0.1:", port));
  }
  const auto chief = Start("halyard", Job("out", {LocalCluster(2, 2, {{"transport", "grpc"}})}), environment);
  EXPECT_EQ(chief->Wait(), 0) << chief->Output();
  pollfd knock = {.fd = silent.get(), .events = POLLIN};
  EXPECT_EQ(poll(&knock, 1, 0), 0);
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
