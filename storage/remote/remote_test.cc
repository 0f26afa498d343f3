#include "absl/strings/str_format.h"
#include "base/json.h"
#include "base/remote_name.h"
#include "base/testing.h"
#include "storage/remote/local_copy.h"
#include "storage/remote/mirror.h"

namespace halyard {
namespace {

using testing::ElementsAre;

TEST(RemoteNames, AreToldFromLocalOnesAndKept) {
  for (const char* name : {"s3://bucket/a", "my drive:a/b", "store:", ":s3,endpoint='http://a:1':bucket"}) {
    EXPECT_TRUE(IsRemote(name)) << name;
    EXPECT_EQ(Resolve("/here", name).string(), name);
  }
  for (const char* name : {"/a:b", "./a:b", "runs/12:30", "plain", "a,b/c:d", ":", ""})
    EXPECT_FALSE(IsRemote(name)) << name;
  EXPECT_EQ(Resolve("s3://bucket/jobs", "../data/*.csv").string(), "s3://bucket/data/*.csv");
  EXPECT_EQ(Resolve("s3://bucket/jobs", "/data").string(), "/data");
  const Path local = WriteTestFile(ScratchFolder() / "day:1.csv", "");
  EXPECT_EQ(Resolve(local.parent_path(), "day:1.csv"), local);
}

TEST(RemoteNames, UrlsBecomeRclonesOwn) {
  EXPECT_EQ(Remote::At("s3://bucket/run")->Address("job.json"), ":s3:bucket/run/job.json");
  EXPECT_EQ(Remote::At("gs://bucket")->Address("job.json"), ":gcs:bucket/job.json");
  EXPECT_EQ(Remote::At("store:")->Address("job.json"), "store:job.json");
  const Remote hdfs = Remote::At("hdfs://names/user/run").value();
  EXPECT_EQ(hdfs.Address(), ":hdfs:/user/run");
  EXPECT_EQ(hdfs.settings().at("RCLONE_HDFS_NAMENODE"), "names:8020");
}

// The storage is a local folder behind the real rclone. A script before it on PATH can fail or act at any call.
class Mirrors : public testing::Test {
 protected:
  Mirrors() {
    setenv("PATH", absl::StrCat(folder_.string(), "/bin:", path_).c_str(), /*replace=*/1);
    setenv("RCLONE_CONFIG", "/dev/null", /*replace=*/1);
    BeforeEachCall("");
    UseDisk("first");
  }
  ~Mirrors() override { setenv("PATH", path_.c_str(), /*replace=*/1); }

  void BeforeEachCall(const std::string& script) const {
    std::filesystem::permissions(
        WriteTestFile(folder_ / "bin/rclone", absl::StrFormat("#!/bin/sh\ncd '%s'\n%s\nPATH='%s' exec rclone \"$@\"\n",
                                                              folder_.string(), script, path_)),
        std::filesystem::perms::owner_all);
  }

  void UseDisk(const std::string& name) const { setenv("XDG_CACHE_HOME", (folder_ / name).c_str(), /*replace=*/1); }

  std::unique_ptr<Mirror> NewChief(const std::string& disk) const {
    UseDisk(disk);
    std::unique_ptr<Mirror> mirror = Mirror::Open(name_, absl::OkStatus).value();
    EXPECT_OK(mirror->Claim());
    for (const char* file : {"folder.json", "job.json"}) {
      if (!Exists(mirror->working_copy() / file)) WriteTestFile(mirror->working_copy() / file, "{}");
    }
    return mirror;
  }

  static void Save(const Mirror& mirror, int step, const std::vector<std::string>& tables = {}) {
    const Path folder = mirror.working_copy() / absl::StrCat("checkpoints/step-", step);
    Json manifest;
    for (const std::string& table : tables) {
      manifest["files"].push_back({{"name", WriteTestFile(folder / table, table).filename().string()}});
    }
    WriteTestFile(folder / "state.sst", absl::StrCat("state ", step));
    WriteTestFile(folder / "manifest.json", JsonText(manifest));
  }

  std::vector<std::string> Stored(const std::string& folder) const {
    const Remote::Files files = Remote::At(name_)->List(folder).value();
    return {files.begin(), files.end()};
  }

  const Path folder_ = ScratchFolder();
  const Path store_ = folder_ / "store";
  const std::string name_ = ":local:" + store_.string();
  const std::string path_ = std::getenv("PATH");
};

TEST_F(Mirrors, ATableFileIsUploadedOnceAndLivesAsLongAsACheckpointNeedsIt) {
  const auto chief = NewChief("first");
  Save(*chief, 1, {"rows-a.sst", "rows-b.sst"});
  ASSERT_OK(chief->Publish());
  // An upload would put the file's own bytes back.
  WriteTestFile(store_ / "checkpoints/tables/rows-a.sst", "as first uploaded");
  Save(*chief, 2, {"rows-a.sst", "rows-c.sst"});
  ASSERT_OK(RemoveTree(chief->working_copy() / "checkpoints/step-1"));
  ASSERT_OK(chief->Publish());
  EXPECT_THAT(Stored("checkpoints"),
              ElementsAre("step-2/manifest.json", "step-2/state.sst", "tables/rows-a.sst", "tables/rows-c.sst"));
  const auto next = NewChief("second");
  EXPECT_EQ(ReadTestFile(next->working_copy() / "checkpoints/step-2/rows-a.sst"), "as first uploaded");
  EXPECT_FALSE(Exists(next->working_copy() / "checkpoints/tables"));
  BeforeEachCall("echo \"$1\" >>calls");
  ASSERT_OK(next->Publish());
  EXPECT_FALSE(Exists(folder_ / "calls")) << ReadTestFile(folder_ / "calls");
}

TEST_F(Mirrors, AnOutageAtAnyCallLeavesAWholeCheckpointAndNoEarlyResult) {
  const auto chief = NewChief("first");
  Save(*chief, 0, {"rows-0.sst"});
  ASSERT_OK(chief->Publish());
  for (int step = 1;; ++step) {
    Save(*chief, step, {absl::StrCat("rows-", step, ".sst")});
    ASSERT_OK(RemoveTree(chief->working_copy() / absl::StrCat("checkpoints/step-", step - 1)));
    ASSERT_OK(ReplaceFile(chief->working_copy() / "result.json", absl::StrCat(step)));
    WriteTestFile(folder_ / "calls", "");
    BeforeEachCall(absl::StrCat("echo >>calls; [ $(wc -l <calls) -lt ", step, " ] || exit 5"));
    const bool whole = chief->Publish().ok();
    BeforeEachCall("");
    const auto has = [&](int each, const char* file) {
      return Exists(store_ / absl::StrCat("checkpoints/step-", each) / file);
    };
    EXPECT_TRUE(has(step - 1, "manifest.json") || has(step, "manifest.json"));
    for (const int each : {step - 1, step}) {
      if (!has(each, "manifest.json")) continue;
      EXPECT_TRUE(has(each, "state.sst") && Exists(store_ / absl::StrCat("checkpoints/tables/rows-", each, ".sst")));
    }
    if (ReadFile(store_ / "result.json", 10).value_or("") == absl::StrCat(step)) {
      EXPECT_TRUE(has(step, "manifest.json"));
    }
    ASSERT_OK(chief->Publish());
    EXPECT_EQ(Stored("checkpoints").size(), 3);
    if (whole) {
      EXPECT_GT(step, 5);
      break;
    }
  }
}

TEST_F(Mirrors, AChiefThatWasPausedAfterCheckingItsClaimOverwritesNothing) {
  const auto stale = NewChief("first");
  ASSERT_OK(stale->Publish());
  WriteTestFile(stale->working_copy() / "metrics.jsonl", "stale");
  Save(*stale, 1);
  BeforeEachCall("if [ $1 = move ] && mkdir paused 2>/dev/null; then until [ -e resumed ]; do sleep 0.05; done; fi");
  std::jthread publishing([&] { EXPECT_TRUE(absl::IsAborted(stale->Publish())); });
  while (!Exists(folder_ / "paused")) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const auto newer = NewChief("second");
  WriteTestFile(newer->working_copy() / "metrics.jsonl", "newer");
  EXPECT_OK(newer->Publish());
  WriteTestFile(folder_ / "resumed", "");
  publishing.join();
  EXPECT_EQ(ReadTestFile(store_ / "metrics.jsonl"), "newer");
  EXPECT_THAT(Stored("checkpoints"), testing::IsEmpty());
}

TEST_F(Mirrors, AWorkingCopyCountsOnlyUntilAnotherChiefHasRun) {
  Path copy;
  {
    const auto chief = NewChief("first");
    EXPECT_REFUSED(Mirror::Open(name_, absl::OkStatus), "another chief is running");
    WriteTestFile(chief->working_copy() / "result.json", "done");
    ASSERT_OK(chief->Publish());
    ASSERT_OK(RemoveTree(chief->working_copy() / "result.json"));
    ASSERT_OK(chief->Publish());
    Save(*chief, 1);
    copy = chief->working_copy();
  }
  EXPECT_TRUE(NewChief("first")->is_ahead());
  EXPECT_TRUE(Exists(copy / "checkpoints/step-1"));
  EXPECT_FALSE(Exists(NewChief("second")->working_copy() / "result.json"));
  EXPECT_FALSE(NewChief("first")->is_ahead());
  EXPECT_FALSE(Exists(copy / "checkpoints/step-1"));
}

TEST_F(Mirrors, DataMayBeAFileAFolderOrAGlob) {
  for (const char* file : {"a 1.csv", "b[2].csv", "c.txt", "images/cat/1.png"}) WriteTestFile(store_ / file, file);
  EXPECT_EQ(ReadTestFile(LocalCopy(name_ + "/b[2].csv").value()), "b[2].csv");
  EXPECT_EQ(ReadTestFile(LocalCopy(name_ + "/images").value() / "cat/1.png"), "images/cat/1.png");
  const Path glob = LocalCopy(name_ + "/*.csv").value();
  EXPECT_EQ(glob.filename(), "*.csv");
  EXPECT_TRUE(Exists(glob.parent_path() / "a 1.csv"));
  EXPECT_FALSE(Exists(glob.parent_path() / "c.txt"));
  EXPECT_TRUE(Exists(LocalCopy(name_ + "/im*s").value().parent_path() / "images/cat/1.png"));
}

}  // namespace
}  // namespace halyard
