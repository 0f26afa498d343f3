#include <map>

#include "base/random.h"
#include "base/testing.h"
#include "storage/checkpoint_store.h"
#include "storage/inspect.h"
#include "storage/safetensors.h"

namespace halyard {
namespace {

// One table with two values a row, both of which are the last step that held it.
class Chain : public testing::Test {
 protected:
  Chain() {
    proto::Variable& table = *manifest_.add_variables();
    table.set_name("table");
    table.add_shape(2);
    table.set_constant(0);
    table.mutable_table();
    manifest_.add_planes("value");
  }

  // Saves the next step, in which these ids changed, and returns how many rows that wrote.
  int64_t Save(const std::vector<uint64_t>& ids) {
    const int64_t step = manifest_.progress().step() + 1;
    manifest_.mutable_progress()->set_step(step);
    std::map<Key, int64_t> changed;
    for (const uint64_t id : ids) steps_[Key::OfUnsigned(0, id)] = changed[Key::OfUnsigned(0, id)] = step;
    const float values[] = {static_cast<float>(step), static_cast<float>(step)};
    std::string packed;
    for (const auto& [key, _] : changed)
      PackRow({{0, key}, step, 0, {reinterpret_cast<const char*>(values), 8}}, packed);
    RowChanges changes = {Unpacked([&] { return std::exchange(packed, {}); }), std::ssize(changed)};
    if (step > 1) changes.parent = store_.FolderOf(step - 1);
    EXPECT_OK(store_.Save(manifest_, nullptr, /*keep=*/2, 0, std::move(changes)));
    const proto::Manifest saved = Newest().manifest();
    EXPECT_LE(saved.files_size(), kLongestRowChain);
    return ids.empty() ? 0 : saved.files().rbegin()->rows();
  }

  Checkpoint Newest() const { return Checkpoint::Open(store_.FolderOf(manifest_.progress().step())).value(); }

  void ExpectWhole() {
    std::erase_if(steps_, [&](const auto& row) {
      return IsEvicted(manifest_.variables(0).table(), row.second, manifest_.progress().step());
    });
    const Checkpoint checkpoint = Newest();
    EXPECT_OK(checkpoint.Verify());
    std::map<Key, int64_t> found;
    ASSERT_OK(WeightsOf(Newest())->ReadRows("table", [&](const Key& key, std::span<const float> values) {
      found[key] = values[1];
      return absl::OkStatus();
    }));
    EXPECT_TRUE(found == steps_);
    for (uint64_t id = 0; id < 200; ++id) {
      const Key key = Key::OfUnsigned(0, id);
      EXPECT_EQ(checkpoint.tables().Find({0, key})->value_or(Row()).step, found.contains(key) ? found[key] : 0);
    }
  }

  static std::vector<uint64_t> Some(int count, uint64_t of, uint64_t seed) {
    std::vector<uint64_t> ids(count);
    for (int i = 0; i < count; ++i) ids[i] = RandomBits(seed, i) % of;
    return ids;
  }

  const Path folder_ = ScratchFolder();
  const CheckpointStore store_{folder_};
  proto::Manifest manifest_;
  std::map<Key, int64_t> steps_;
};

TEST_F(Chain, CostsAboutWhatChangedAndOutlivesItsParents) {
  Save(Some(60'000, 60'000, 0));
  int64_t written = 0;
  for (int step = 1; step <= 64; ++step) written += Save(Some(20, 70'000, step));
  EXPECT_LT(written, 64 * 20 * 6);
  EXPECT_EQ(store_.Steps().size(), 2);
  ExpectWhole();
}

TEST_F(Chain, StaysShortWhenEachChangeIsFarSmallerThanTheLast) {
  for (int count = 60'000; count > 0; count /= 3) Save(Some(count, UINT64_MAX, count));
  EXPECT_EQ(Newest().manifest().files_size(), kLongestRowChain);
  Save({});
  ExpectWhole();
}

TEST_F(Chain, HidesEvictedRowsWithNoRecordOfThem) {
  manifest_.mutable_variables(0)->mutable_table()->set_evict_after_steps(3);
  Save(Some(3000, 3000, 0));
  for (int step = 1; step < 30; ++step) {
    Save(Some(100, 5000, step));
    ExpectWhole();
  }
  for (int step = 0; step < 3; ++step) Save({});
  ExpectWhole();
  EXPECT_TRUE(steps_.empty());
}

TEST_F(Chain, NoticesDamageToAnOlderFile) {
  Save(Some(1000, 1000, 0));
  Save({1});
  const Path oldest = Newest().folder() / Newest().manifest().files(0).name();
  std::string bytes = ReadTestFile(oldest);
  bytes[100] ^= 1;
  WriteTestFile(oldest, bytes);
  EXPECT_THAT(Newest().Verify().ToString(), testing::HasSubstr("is damaged"));
  EXPECT_FALSE(DescribeTable(Newest(), 0).ok());
}

TEST_F(Chain, ComparesByIdsAndValuesAndExportsWhatReadsBack) {
  Save({1, 2, 3});
  const Checkpoint first = Newest();
  EXPECT_THAT(*Compare(first, Newest()), testing::IsEmpty());
  Save({2});
  EXPECT_EQ(Compare(first, Newest())->at(0).count, 2);
  Save({UINT64_MAX});
  EXPECT_THAT(Compare(first, Newest())->at(0).mismatch, testing::HasSubstr("only in B"));

  ASSERT_OK(ExportSafetensors(Newest(), folder_ / "out"));
  std::map<Key, int64_t> found;
  ASSERT_OK(
      OpenSafetensors(folder_ / "out").value()->ReadRows("table", [&](const Key& key, std::span<const float> values) {
        found[key] = values[0];
        return absl::OkStatus();
      }));
  EXPECT_TRUE(found == steps_);
}

}  // namespace
}  // namespace halyard
