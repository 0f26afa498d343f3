#include "data/load.h"

#include <fstream>
#include <set>

#include "absl/strings/substitute.h"
#include "data/pager.h"
#include "data/testing/data_spec_text.h"
#include "data/testing/fixture.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

class Loading : public DataTest {
 protected:
  // Row i has the label i.
  std::string Job(int rows, absl::string_view more) {
    std::string text = "x,kind,label\n";
    for (int i = 0; i < rows; ++i) absl::StrAppend(&text, i, ",k", i % 7, ",", i, "\n");
    Write("t.csv", text);
    return absl::Substitute(R"({"train": {"csv": {"files": "t.csv"}}, $0 "inputs": [
        {"name": "n", "numeric": {"columns": ["x"], "standardize": true}},
        {"name": "c", "categorical": {"columns": ["kind"]}}]})",
                            more);
  }
};

std::vector<float> Labels(const Dataset& dataset) {
  return {dataset.examples().labels, dataset.examples().labels + dataset.info().examples()};
}

TEST_F(Loading, TheLastRowsCanBeHeldOutAndTeachNothing) {
  const LoadedData loaded = Load(Job(4, R"("validation_split": {"fraction": 0.5, "rows": "last"},)")).value();
  EXPECT_EQ(RowsOf(loaded.train), (Rows{{-1, 1, 0}, {1, 2, 1}}));
  EXPECT_EQ(RowsOf(*loaded.validation), (Rows{{3, 0, 2}, {5, 0, 3}}));
}

TEST_F(Loading, ARandomSplitIsExactAndFollowsItsSeed) {
  const LoadedData loaded = Load(Job(1000, R"("validation_split": 0.2,)")).value();
  const std::vector<float> held_out = Labels(*loaded.validation);
  EXPECT_EQ(held_out.size(), 200);
  EXPECT_NEAR(held_out[100], 500, 100);
  std::vector<float> all;
  std::ranges::merge(Labels(loaded.train), held_out, std::back_inserter(all));
  EXPECT_EQ(all, Labels(Load(Job(1000, "")).value().train));
  EXPECT_EQ(Labels(*Load(Job(1000, R"("validation_split": {"fraction": 0.2, "seed": 0},)"))->validation), held_out);
  EXPECT_NE(Labels(*Load(Job(1000, R"("validation_split": {"fraction": 0.2, "seed": 1},)"))->validation), held_out);
  EXPECT_REFUSED(Load(Job(2, R"("validation_split": 0.2,)")), "0.2 of 2 examples leaves none to validate on");
}

TEST_F(Loading, DataIsTheSameInMemoryAndOnDiskAndLeavesNoFile) {
  constexpr char kSets[] = R"("validation_split": 0.1, "test": {"csv": {"files": "t.csv"}},)";
  const LoadedData in_memory = Load(Job(200000, kSets)).value();
  EXPECT_THAT(in_memory.sets(), testing::Each(testing::Property(&Dataset::in_memory, true)));
  for (const int limit : {0, 1500000}) {
    const LoadedData on_disk = Load(Job(200000, absl::StrCat(kSets, R"("max_memory_bytes": )", limit, ","))).value();
    EXPECT_FALSE(on_disk.train.in_memory());
    int64_t held = 0;
    for (int set = 0; set < 3; ++set) {
      const Dataset& dataset = *on_disk.sets().at(set);
      EXPECT_EQ(dataset.info().fingerprint(), in_memory.sets()[set]->info().fingerprint());
      EXPECT_TRUE(RowsOf(dataset) == RowsOf(*in_memory.sets()[set]));
      if (dataset.in_memory()) held += TotalBytes(dataset.info());
    }
    EXPECT_LE(held, limit);
    EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
  }
  setenv("TMPDIR", (folder_ / "absent").c_str(), 1);
  EXPECT_THAT(Load(Job(9, R"("max_memory_bytes": 0,)")).status().message(), testing::HasSubstr("set TMPDIR"));
}

// Of the mapping that starts at `address`.
int64_t ResidentBytes(const void* address) {
  std::ifstream maps("/proc/self/smaps");
  std::string word;
  while (maps >> word && !word.starts_with(absl::StrCat(absl::Hex(address), "-"))) continue;
  while (maps >> word && word != "Rss:") continue;
  int64_t kibibytes = -1;
  maps >> kibibytes;
  return kibibytes << 10;
}

TEST_F(Loading, AnEpochOverDataOnDiskHoldsOnlyAWindow) {
  LoadedData loaded =
      Load(R"({"train": {"synthetic": {"examples": 1024, "shape": [16384], "classes": 2}}, "max_memory_bytes": 0})")
          .value();
  Pager pager(std::make_shared<Dataset>(std::move(loaded.train)), {.window_bytes = 256 << 10});
  const Examples examples = pager.dataset().examples();
  std::set<std::string> different;
  for (int64_t place = 0; place < examples.count; ++place) {
    uint32_t row = 0;
    pager.Rows({0, place, 1}, &row);
    different.emplace(static_cast<const char*>(examples.features) + row * examples.row_bytes, 16);
    // The kernel may map up to 2 MiB around each row.
    if (place % 100 == 99) {
      ASSERT_THAT(ResidentBytes(examples.features), testing::AllOf(testing::Gt(0), testing::Lt(16 << 20)));
    }
  }
  EXPECT_EQ(different.size(), examples.count);
}

TEST_F(Loading, EndsWhenCancelled) {
  const proto::Data data = DataSpecFromText(Job(100000, ""), folder_).value();
  EXPECT_EQ(LoadData(data, {[] { return absl::CancelledError("stop"); }}).status(), absl::CancelledError("stop"));
}

TEST_F(Loading, SettingsThatCannotApplyAreRefused) {
  for (const auto& [more, message] :
       {std::pair{R"("validation_split": 0.1, "validation": {"csv": {"files": "v"}},)", "both validation and"},
        {R"("validation_split": {"fraction": 0.1, "rows": "last", "seed": 1},)", "only random rows"},
        {R"("validation_split": 20,)", "less than 1"},
        {R"("shuffle": false, "shuffle_window_bytes": 9,)", "not shuffled"},
        {R"("label": "x",)", "is the label, which the model must not see"},
        {R"("label": {"classes": ["a", "a"]},)", "a list of different names"},
        {R"("label": {"classes": {"a": -1}},)", "needs a number from 0"},
        {R"("label": {"columns": ["a"], "one_hot": true},)", "need a single column"},
        {R"("columns": ["a", "a"],)", "listed twice"},
        {R"("augment": {},)", "needs resize, pad_and_crop or flip"},
        {R"("augment": {"resize": {"min": 2}},)", "a min above its max"},
        {R"("test": {"csv": {"files": "v", "delimiter": "::"}},)", "data.test: a delimiter is one"},
        {R"("test": {"tsv": {"files": "v", "decimal": "x"}},)", "decimal is"}}) {
    EXPECT_REFUSED(Load(Job(0, more)), message);
  }
  for (const auto& [inputs, message] :
       {std::pair{"", "data.inputs is missing"},
        {R"({"array": {}}, {"array": {}})", "each of several needs a name"},
        {R"({"numeric": {"columns": ["a"], "fill_value": 1}})", "fill_value needs"},
        {R"({"categorical": {"columns": ["a"], "hash_buckets": 4, "min_count": 2}})", "only one of"},
        {R"({"text": {"column": "a", "hash_buckets": 4, "max_tokens": 9}})", "takes the place of"},
        {R"({"image": {"fit": "crop"}})", "fit needs a size"}}) {
    EXPECT_REFUSED(Load(absl::Substitute(R"({"train": {"csv": {"files": "t"}}, "inputs": [$0]})", inputs)), message);
  }
  EXPECT_REFUSED(Load(R"({"train": {"cifar10": {"files": "t"}}, "columns": ["a"]})"), "only tables and TFRecords");
}

}  // namespace
}  // namespace halyard
