// Remote data and job folders, through the real rclone and its back end for local files. tests/counterparts has S3.
#include <set>

#include "tests/harness.h"

namespace halyard {
namespace {

using testing::HasSubstr;

class RemoteStorage : public EndToEnd {
 protected:
  RemoteStorage() {
    WriteTestFile(folder_ / ".config/rclone/rclone.conf",
                  absl::StrCat("[store]\ntype = alias\nremote = ", (folder_ / "store").string(), "\n"));
    EXPECT_OK(MakeFolders(folder_ / "store"));
  }

  void LoseTheDisk() const { ASSERT_OK(RemoveTree(folder_ / ".cache")); }
};

TEST_F(RemoteStorage, HoldsTheJobItsDataAndItsResults) {
  const std::string cluster = LocalCluster(1, 2);
  Train("local", {cluster, "training.epochs=3"});
  for (const char* name : {"job.json", "train-images", "train-labels", "test-images", "test-labels"}) {
    ASSERT_OK(RenameDurably(folder_ / name, folder_ / "store" / name));
  }
  const Words words = {"run", cluster, "--job=store:job.json", "--job_dir=store:runs/first/"};
  const Finished run = Halyard(words);
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, HasSubstr("results are in store:runs/first\n"));
  EXPECT_EQ(ReadJson("store/runs/first/job.json")["data"]["train"]["idx"]["images"], "store:train-images");
  LoseTheDisk();
  EXPECT_THAT(Halyard(words).output, HasSubstr("already finished"));
  Words more = words;
  more.emplace_back("training.batch_size=8");
  EXPECT_THAT(Halyard(more).output, HasSubstr("store:runs/first holds a different job"));
  more.back() = "training.epochs=3";
  EXPECT_THAT(Halyard(more).output, HasSubstr("continuing from step 64"));
  EXPECT_TRUE(Identical("local", "store:runs/first"));
  EXPECT_TRUE(Identical("local", "store:runs/first/checkpoints/step-000000096"));
  EXPECT_TRUE(Identical("local", "store/runs/first"));
}

TEST_F(RemoteStorage, SparseTablesAreStoredOnceAndResume) {
  std::string table = "id,label\n";
  for (int id = 0; id < 3000; ++id) absl::StrAppend(&table, id, ",", id % 2, "\n");
  WriteTestFile(folder_ / "ids.csv", table);
  WriteTestFile(folder_ / "job.json", R"({
      "data": {"train": {"csv": {"files": "ids.csv"}}, "inputs": [{"ids": {"columns": ["id"]}}]},
      "model": {"loss": "mse", "layers": [{"embedding": {"output_dim": 1, "sparse": true}}, {"flatten": {}}]},
      "optimizer": "adam", "training": {"batch_size": 10, "max_steps": 60}, "checkpoint": {"every_steps": 5}})");
  Train("local", {"training.max_steps=90"});
  ASSERT_EQ(Halyard(Job("store:run")).status, 0);
  LoseTheDisk();
  EXPECT_THAT(Halyard(Job("store:run", {"training.max_steps=90"})).output, HasSubstr("continuing from step 60"));
  EXPECT_TRUE(Identical("local", "store:run"));
  EXPECT_EQ(Halyard({"ckpt", "verify", "store:run"}).status, 0);
  std::multiset<std::string> needed;
  std::multiset<std::string> stored;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder_ / "store/run/checkpoints")) {
    if (entry.path().extension() == ".sst") stored.insert(entry.path().filename());
    if (entry.path().filename() != "manifest.json") continue;
    const Json manifest = ReadJsonFile(entry.path()).value();
    for (const Json& file : manifest["files"]) needed.insert(file["name"].get<std::string>());
  }
  EXPECT_GT(needed.size(), stored.size());
  EXPECT_THAT(stored, testing::ElementsAreArray(std::set(needed.begin(), needed.end())));
}

TEST_F(RemoteStorage, AStudyOfACommandGoesOnWithItsLinksAndEmptyFolders) {
  WriteTestFile(folder_ / "train.sh", R"sh(cd "$HALYARD_CHECKPOINT_DIR"
      if [ "$HALYARD_BUDGET_DONE" != 0 ]; then [ -d empty ] && [ -L link ] && [ "$(cat link)" = kept ] || exit 1; fi
      mkdir -p empty; echo kept >state.partial; ln -sf state.partial link; echo '{"loss": 1}')sh");
  WriteTestFile(folder_ / "job.json", R"({"command": ["sh", "train.sh"], "training": {"epochs": 1},
      "tune": {"objective": "loss", "max_trials": 2, "space": {"x": {"choice": [1, 2]}}}})");
  ASSERT_EQ(Halyard(Job("store:study")).status, 0);
  LoseTheDisk();
  const Finished longer = Halyard(Job("store:study", {"training.epochs=3"}));
  ASSERT_EQ(longer.status, 0) << longer.output;
  EXPECT_EQ(ReadJson("store/study/result.json")["best"]["epochs"], 3) << longer.output;
}

TEST_F(RemoteStorage, MistakesAreNamed) {
  WriteTestFile(folder_ / "store/mine/result.json", "the user's own");
  for (const auto& [folder, word, message] :
       {std::tuple{"nowhere:run", "training.epochs=1", "rclone has no such remote"},
        {"ftp://host/run", "training.epochs=1", "Halyard knows s3://, gs:// and hdfs://"},
        {"s3://", "training.epochs=1", "names no bucket"},
        {"store:mine", "training.epochs=1", "store:mine is not a job folder, and its result.json would be overwritten"},
        {"out", "data.train.idx.images=store:absent", "store:absent does not exist"},
        {"out", "data.train.idx.images=store:mine/*.idx", "no file matches store:mine/*.idx"}}) {
    const Finished run = Halyard(Job(folder, {word}));
    EXPECT_EQ(run.status, 2) << run.output;
    EXPECT_THAT(run.output, HasSubstr(message));
  }
  EXPECT_FALSE(Exists(folder_ / "store/mine/.halyard"));
  const auto bare = Start("halyard", Job("store:run"), {"PATH=/nonexistent"});
  EXPECT_EQ(bare->Wait(), 2);
  EXPECT_THAT(bare->Output(), HasSubstr("needs the rclone program"));
}

}  // namespace
}  // namespace halyard
