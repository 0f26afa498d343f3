#include <cstring>

#include "base/json.h"
#include "base/portable.h"
#include "base/testing.h"
#include "storage/checkpoint_store.h"
#include "storage/safetensors.h"

namespace halyard {
namespace {

float ValueAt(int plane, int64_t position) { return static_cast<float>(position * 2 + plane); }

absl::Status ReadState(int plane, Range range, float* values) {
  for (int64_t i = range.begin; i < range.end; ++i) *values++ = ValueAt(plane, i);
  return absl::OkStatus();
}

proto::Manifest ManifestAt(int64_t step, int64_t kernel_rows = 3) {
  proto::Manifest manifest;
  manifest.mutable_progress()->set_step(step);
  manifest.add_planes("value");
  manifest.add_planes("momentum");
  for (const char* name : {"z/kernel", "a/bias"}) {
    proto::Variable& variable = *manifest.add_variables();
    variable.set_name(name);
    variable.set_constant(0);
    variable.add_shape(std::exchange(kernel_rows, 1));
    variable.add_shape(2);
  }
  return manifest;
}

TEST(Checkpoint, HoldsEveryPlaneOfAVariableLargerThanAPiece) {
  const Path folder = ScratchFolder() / "one";
  ASSERT_OK(WriteCheckpoint(folder, ManifestAt(7, kPieceFloats / 2 + 5), ReadState));
  const Checkpoint checkpoint = Checkpoint::Open(folder).value();
  ASSERT_OK(RemoveTree(folder));
  EXPECT_OK(checkpoint.Verify());
  int64_t right = 0;
  for (const int variable : {0, 1}) {
    for (const int plane : {0, 1}) {
      ASSERT_OK(checkpoint.Read(variable, plane, [&](Range range, std::span<const float> values) {
        for (size_t i = 0; i < values.size(); ++i) right += values[i] == ValueAt(plane, range.begin + i);
        return absl::OkStatus();
      }));
    }
  }
  EXPECT_EQ(right, 2 * (kPieceFloats + 12));
}

TEST(Checkpoint, AnyFlippedByteIsFound) {
  const Path folder = ScratchFolder() / "one";
  ASSERT_OK(WriteCheckpoint(folder, ManifestAt(7), ReadState));
  for (const char* name : {"manifest.json", "state.sst"}) {
    const std::string whole = ReadTestFile(folder / name);
    for (size_t i = 0; i < whole.size(); ++i) {
      std::string flipped = whole;
      flipped[i] ^= 1;
      WriteTestFile(folder / name, flipped);
      const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(folder);
      ASSERT_FALSE(checkpoint.ok() && checkpoint->Verify().ok()) << name << " at " << i;
    }
    WriteTestFile(folder / name, whole);
  }
}

TEST(CheckpointStore, AFailedSaveLeavesNothing) {
  const Path job = ScratchFolder();
  EXPECT_FALSE(CheckpointStore(job).Save(ManifestAt(1), [](int, Range, float*) { return Lost("gone"); }, 5).ok());
  EXPECT_TRUE(std::filesystem::is_empty(job / "checkpoints"));
}

TEST(CheckpointStore, KeepsTheNewestAndTheBest) {
  const CheckpointStore store(ScratchFolder());
  for (int step = 1; step <= 6; ++step) {
    proto::Manifest manifest = ManifestAt(step);
    (*manifest.mutable_metrics())["val_loss"] = step == 2 ? 0.1 : 0.5;
    manifest.set_monitor("val_loss");
    ASSERT_OK(store.Save(manifest, ReadState, 2));
  }
  EXPECT_THAT(store.Steps(), testing::ElementsAre(2, 5, 6));
  EXPECT_EQ(store.FindBest()->step, 2);
}

TEST(CheckpointStore, FallsBackPastDamageButNeverToNothing) {
  const CheckpointStore store(ScratchFolder());
  EXPECT_FALSE(store.OpenNewestWhole().value().has_value());
  for (const int step : {1, 2}) ASSERT_OK(store.Save(ManifestAt(step), ReadState, 5));
  WriteTestFile(store.FolderOf(2) / "state.sst", "cut");
  EXPECT_EQ(store.OpenNewestWhole().value()->manifest().progress().step(), 1);
  WriteTestFile(store.FolderOf(1) / "manifest.json", "{}");
  EXPECT_THAT(std::string(store.OpenNewestWhole().status().message()), testing::HasSubstr("no earlier checkpoint"));
  EXPECT_THAT(store.Steps(), testing::ElementsAre(1));
}

TEST(Safetensors, HasTheHeaderAndThenTheValuesWithNoGaps) {
  const Path folder = ScratchFolder();
  ASSERT_OK(WriteCheckpoint(folder / "one", ManifestAt(7), ReadState));
  ASSERT_OK(ExportSafetensors(Checkpoint::Open(folder / "one").value(), folder / "out"));
  const std::string file = ReadTestFile(folder / "out");
  uint64_t length = 0;
  std::memcpy(&length, file.data(), 8);
  EXPECT_EQ(JsonText(ParseJson(file.substr(8, length)).value()["a/bias"]),
            R"({"dtype":"F32","shape":[1,2],"data_offsets":[24,32]})");
  ASSERT_EQ(file.size(), 8 + length + 32);
  float values[8];
  std::memcpy(values, &file[8 + length], sizeof values);
  EXPECT_THAT(values, testing::ElementsAre(0, 2, 4, 6, 8, 10, 128, 130));
}

// Writes only each row's first value, which is the row's number.
class LargeMatrix : public Weights {
 public:
  static constexpr int64_t kWidth = 60'000;
  static constexpr int64_t kRows = kMaxElements / kWidth + 100;

  std::vector<std::string> Names() const override { return {"matrix"}; }
  bool IsTable(const std::string&) const override { return false; }
  Shape ShapeOf(const std::string&) const override { return {kRows, kWidth}; }
  absl::Status ReadRows(const std::string&, const RowVisitor&) const override { return Failure("it is no table"); }
  absl::Status Read(const std::string&, Range indices, float* values) const override {
    EXPECT_EQ(indices, (Range{read, std::min(read + kPieceFloats, kRows * kWidth)}));
    for (int64_t row = DivideUp(read, kWidth); row * kWidth < indices.end; ++row) values[row * kWidth - read] = row;
    read = indices.end;
    return absl::OkStatus();
  }

  mutable int64_t read = 0;
};

TEST(Weights, AMatrixLargerThanAnyFlatVariableGivesAllOfItsRows) {
  uint64_t rows = 0;
  ASSERT_OK(LargeMatrix().ReadMatrixRows("matrix", [&](const Key& key, std::span<const float> values) {
    EXPECT_EQ(key.id(), rows);
    EXPECT_EQ(values[0], rows++);
    EXPECT_EQ(values.size(), LargeMatrix::kWidth);
    return absl::OkStatus();
  }));
  EXPECT_EQ(rows, LargeMatrix::kRows);
}

}  // namespace
}  // namespace halyard
