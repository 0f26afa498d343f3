// Roles on hosts that share no memory, home or disk, and disks that are full or read-only. These need the right to make
// namespaces, and are skipped without it.
#include "tests/network.h"

#include <sys/mount.h>

#include "storage/checkpoint_store.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

enum Host { kChief, kPs0, kPs1, kWorker0, kWorker1, kHosts };

std::string RoleOf(int host) { return host == kChief ? "chief" : host < kWorker0 ? "ps" : "worker"; }

class SeparateHosts : public EndToEnd {
 protected:
  void SetUp() override {
    absl::StatusOr<std::unique_ptr<Network>> network = Network::Create(kHosts);
    if (!network.ok()) GTEST_SKIP() << network.status().message();
    network_ = *std::move(network);
    ASSERT_EQ(Halyard({"credential", "new"}).status, 0);
    Json cluster;
    for (int host = 0; host < kHosts; ++host)
      cluster["cluster"][RoleOf(host)].push_back(Network::AddressOf(host) + ":2222");
    WriteTestFile(folder_ / "hosts.json", JsonText(cluster));
    ASSERT_OK(MakeFolders(folder_ / "home"));
    for (int host = 0; host < kHosts; ++host) Give(host, {"hosts.json", ".config"});
    Give(kChief, {"job.json"});
    for (const int host : {kChief, kWorker0})
      Give(host, {"train-images", "train-labels", "test-images", "test-labels"});
    // Worker 0's copy is stale, and worker 1 has none.
    std::string stale = ReadTestFile(folder_ / "train-images");
    stale.back() ^= 1;
    WriteTestFile(DiskOf(kWorker0) / "train-images", stale);
    for (int host = 0; host < kHosts; ++host) StartOn(host);
    ASSERT_TRUE(Advances(kOut)) << chief().Output();
  }

  Path DiskOf(int host) const { return folder_ / absl::StrCat("disk", host); }
  Process& chief() { return *roles_[kChief]; }

  void Give(int host, const Words& names) const {
    for (const std::string& name : names) ASSERT_OK(CopyTree(folder_ / name, DiskOf(host) / name));
  }

  void StartOn(int host) {
    const Words words = host == kChief
                            ? Job("out", {"--cluster=hosts.json", kEndless, "checkpoint.every_steps=20"})
                            : Words{RoleOf(host), "--cluster=hosts.json", absl::StrCat("--index=", (host - 1) % 2)};
    ASSERT_OK(network_->On(host, DiskOf(host), folder_ / "home",
                           [&] { roles_[host] = Start("halyard", words, {}, folder_ / "home"); }));
  }

  void ExpectUndisturbed() {
    ASSERT_TRUE(Reaches(kOut, StepOf(kOut) + 21)) << chief().Output();
    ExpectUndisturbedSoFar(chief(), kOut, 2);
  }

  static constexpr char kOut[] = "disk0/out";
  std::unique_ptr<Network> network_;
  std::unique_ptr<Process> roles_[kHosts];
};

TEST_F(SeparateHosts, WorkersWithStaleOrNoDataTrainOverASlowNetwork) {
  EXPECT_THAT(roles_[kWorker0]->Output(), HasSubstr("differs from the chief's"));
  EXPECT_THAT(roles_[kWorker1]->Output(), HasSubstr("getting the data from the chief"));
  network_->Delay(0.025);
  ASSERT_TRUE(Reaches(kOut, StepOf(kOut) + 21));
  ExpectUndisturbed();
  EXPECT_EQ(ReadJson("disk0/out/result.json")["recoveries"], 0) << chief().Output();
  for (const auto& role : roles_) EXPECT_EQ(role->Wait(), 1) << role->Output();
}

TEST_F(SeparateHosts, APartitionedWorkerIsLeftBehindAndJoinsWhenItHeals) {
  network_->Isolate(kWorker1);
  ASSERT_TRUE(Says(chief(), "going on from step"));
  ASSERT_TRUE(Advances(kOut));
  network_->Heal();
  ASSERT_TRUE(Says(chief(), "worker 1 at 10.0.0.5:2222 joins"));
  EXPECT_THAT(chief().Output(), testing::Not(HasSubstr("recovering")));
  ExpectUndisturbed();
}

TEST_F(SeparateHosts, APartitionedChiefGoesOnWhenItHeals) {
  network_->Isolate(kChief);
  ASSERT_TRUE(Says(chief(), "recovering from"));
  ASSERT_TRUE(Says(*roles_[kPs0], "for the chief at 10.0.0.1:2222"));
  network_->Heal();
  ExpectUndisturbed();
}

TEST_F(SeparateHosts, ACutBetweenOneWorkerAndOnePsCostsOnlyThatWorkerUntilItHeals) {
  network_->Cut(kWorker0, kPs1);
  ASSERT_TRUE(Says(chief(), "going on from step"));
  EXPECT_THAT(chief().Output(), testing::ContainsRegex("worker 0: ps 1 at 10.0.0.3:2222: .* with 1 worker"));
  ASSERT_TRUE(Advances(kOut));
  network_->Heal();
  ASSERT_TRUE(Says(chief(), "worker 0 at 10.0.0.4:2222 joins"));
  EXPECT_THAT(chief().Output(), testing::Not(HasSubstr("recovering")));
  ExpectUndisturbed();
}

TEST_F(SeparateHosts, ShardsLeaveAPsThatNoWorkerCanReach) {
  network_->Cut(kWorker0, kPs1);
  network_->Cut(kWorker1, kPs1);
  ASSERT_TRUE(Says(chief(), "workers cannot reach ps 1"));
  ExpectUndisturbed();
}

TEST_F(SeparateHosts, ShardsLeaveAPsThatIsGoneWithItsDisk) {
  network_->Isolate(kPs0);
  roles_[kPs0].reset();
  ASSERT_OK(RemoveTree(DiskOf(kPs0)));
  ASSERT_TRUE(Says(chief(), "going on with 1 ps and 2 workers"));
  ExpectUndisturbed();
}

using LaunchedHosts = EndToEnd;

TEST_F(LaunchedHosts, FiveThatHaveOnlyTfConfigMatchTheLocalRunBitForBit) {
  const absl::StatusOr<std::unique_ptr<Network>> network = Network::Create(kHosts);
  if (!network.ok()) GTEST_SKIP() << network.status().message();
  Train("local", {LocalCluster(2, 2)});
  Json config = {{"environment", "cloud"}, {"model_dir", "out"}};
  for (int host = 0; host < kHosts; ++host)
    config["cluster"][RoleOf(host)].push_back(Network::AddressOf(host) + ":2222");
  ASSERT_OK(MakeFolders(folder_ / "home"));
  for (const char* name : {"job.json", "train-images", "train-labels", "test-images", "test-labels"}) {
    ASSERT_OK(CopyTree(folder_ / name, folder_ / "disk0" / name));
  }
  std::vector<std::unique_ptr<Process>> roles;
  for (int host = kHosts - 1; host >= 0; --host) {
    const Path disk = folder_ / absl::StrCat("disk", host);
    ASSERT_OK(CopyTree(folder_ / ".config", disk / ".config"));
    config["task"] = {{"type", RoleOf(host)}, {"index", host == kChief ? 0 : (host - 1) % 2}};
    ASSERT_OK((*network)->On(host, disk, folder_ / "home", [&] {
      roles.push_back(Start("halyard", {"run", "--job=job.json"}, {"TF_CONFIG=" + JsonText(config)}, folder_ / "home"));
    }));
  }
  for (const auto& role : roles) EXPECT_EQ(role->Wait(), 0) << role->Output();
  EXPECT_TRUE(Identical("local", "disk0/out"));
  EXPECT_EQ(ReadJson("disk0/out/result.json")["metrics"], ReadJson("local/result.json")["metrics"]);
}

class Disks : public EndToEnd {
 protected:
  void SetUp() override {
    const absl::Status allowed = WithOwnMounts(absl::OkStatus);
    if (!allowed.ok()) GTEST_SKIP() << allowed.message();
  }

  absl::Status Mount(const char* options, int flags = 0) const {
    RETURN_IF_ERROR(MakeFolders(folder_ / "disk"));
    return mount("tmpfs", (folder_ / "disk").c_str(), "tmpfs", flags, options) == 0 ? absl::OkStatus()
                                                                                    : SystemFailure("mount");
  }
};

TEST_F(Disks, AFullOneIsAClearErrorThatLosesNoCheckpoint) {
  const Words settings = {LocalCluster(2, 2), "checkpoint.every_steps=10"};
  ASSERT_OK(WithOwnMounts([&] {
    RETURN_IF_ERROR(Mount("size=2m"));
    const Finished full = Halyard(Job("disk/out", settings));
    EXPECT_EQ(full.status, 1);
    EXPECT_THAT(full.output, testing::ContainsRegex("error: cannot save the checkpoint of step 40: .*No space left"));
    EXPECT_THAT(CheckpointStore(folder_ / "disk/out").Steps(), testing::ElementsAre(10, 20, 30));
    EXPECT_EQ(Halyard({"ckpt", "verify", "disk/out"}).status, 0);
    RETURN_IF_ERROR(Mount("size=20m", MS_REMOUNT));
    EXPECT_THAT(Halyard(Job("disk/out", settings)).output, HasSubstr("continuing from step 30"));
    Train("calm", settings);
    EXPECT_TRUE(Identical("calm", "disk/out"));
    return absl::OkStatus();
  }));
}

TEST_F(Disks, EveryCheckpointCommandWorksOnAReadOnlyOne) {
  Train("out");
  ASSERT_OK(WithOwnMounts([&] {
    RETURN_IF_ERROR(Mount("size=20m"));
    RETURN_IF_ERROR(CopyTree(folder_ / "out", folder_ / "disk/copy"));
    RETURN_IF_ERROR(Mount("size=20m", MS_REMOUNT | MS_RDONLY));
    for (const char* command : {"list", "show", "verify"}) EXPECT_EQ(Halyard({"ckpt", command, "disk/copy"}).status, 0);
    EXPECT_EQ(Halyard({"ckpt", "export", "disk/copy", "--out=model.safetensors"}).status, 0);
    EXPECT_TRUE(Identical("out", "disk/copy"));
    return absl::OkStatus();
  }));
}

}  // namespace
}  // namespace halyard
