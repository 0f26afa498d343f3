#include <zlib.h>

#include <numeric>

#include "base/testing.h"
#include "data/schedule.h"
#include "data/source.h"

namespace halyard {
namespace {

using namespace std::string_literals;

const std::string kImages = "\0\0\x08\x03\0\0\0\x02\0\0\0\x01\0\0\0\x03\x01\x02\x03\x04\x05\xff"s;
const std::string kLabels = "\0\0\x08\x01\0\0\0\x02\x07\x01"s;

std::string Gzipped(const std::string& bytes) {
  const Path path = ScratchFolder() / "file";
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, bytes.data(), bytes.size());
  gzclose(file);
  return ReadTestFile(path);
}

absl::StatusOr<Dataset> ReadIdx(const std::string& images, const std::string& labels = kLabels) {
  const Path folder = ScratchFolder();
  proto::Source source;
  source.mutable_idx()->set_images(WriteTestFile(folder / "images", images));
  source.mutable_idx()->set_labels(WriteTestFile(folder / "labels", labels));
  return ReadSource(source);
}

TEST(Idx, PlainAndGzipAreTheSameData) {
  const Dataset plain = ReadIdx(kImages).value();
  const Examples examples = plain.examples();
  EXPECT_EQ(examples.inputs[0].shape, (Shape{1, 3}));
  EXPECT_EQ(static_cast<const uint8_t*>(examples.features)[5], 255);
  EXPECT_EQ(examples.labels[0], 7);
  EXPECT_EQ(ReadIdx(Gzipped(kImages)).value().info().fingerprint(), plain.info().fingerprint());
  EXPECT_NE(ReadIdx(kImages.substr(0, 21) + "x").value().info().fingerprint(), plain.info().fingerprint());
}

TEST(Idx, ReadsWiderTypes) {
  const Dataset data =
      ReadIdx("\0\0\x0d\x01\0\0\0\x02\x3f\xc0\0\0\xc0\0\0\0"s, "\0\0\x0b\x01\0\0\0\x02\x01\0\xff\xfe"s).value();
  EXPECT_THAT(std::vector(data.labels(), data.labels() + 2), testing::ElementsAre(256, -2));
  const auto* features = reinterpret_cast<const float*>(data.features());
  EXPECT_THAT(std::vector(features, features + 2), testing::ElementsAre(1.5, -2));
}

TEST(Idx, EveryTruncationIsRefused) {
  for (const std::string& whole : {kImages, Gzipped(kImages)}) {
    for (size_t length = 0; length < whole.size(); ++length) EXPECT_REFUSED(ReadIdx(whole.substr(0, length)), "images");
  }
  EXPECT_REFUSED(ReadIdx(kImages.substr(0, 20)), "promises 2 examples, but it ends after 1");
}

TEST(Idx, OtherMistakesAreNamed) {
  EXPECT_REFUSED(ReadIdx("label,pixel\n"), "not an IDX file");
  EXPECT_REFUSED(ReadIdx(kImages + "x"), "goes on after");
  EXPECT_REFUSED(ReadIdx(kImages, "\0\0\x08\x01\0\0\0\x01\x07"s), "has 1 label");
  EXPECT_REFUSED(ReadIdx("\0\0\x0d\x01\0\0\0\x02\0\0\0\0\x7f\xc0\0\0"s), "example 1 holds nan");
  EXPECT_REFUSED(ReadIdx("\0\0\x08\x02\x7f\0\0\0\x7f\0\0\0"s, "\0\0\x08\x01\x7f\0\0\0"s), "of memory");
  EXPECT_REFUSED(CheckClassNumbers(ReadIdx(kImages).value().examples(), 7), "example 0 has label 7");
}

TEST(Schedule, EveryExampleCountsOnceAnEpoch) {
  for (const int examples : {1, 2, 3, 17, 128, 1000}) {
    for (const int slots : {1, 2, 5}) {
      const DataSchedule schedule(examples, 16, 1);
      std::vector<int> seen(examples);
      for (int64_t step = 0; step < 3 * schedule.steps_per_epoch(); ++step) {
        for (int slot = 0; slot < slots; ++slot) {
          const Stretch part = schedule.BatchAt(step).Part(slot, slots);
          ASSERT_LE(part.count, schedule.LargestPart(slots));
          std::vector<uint32_t> rows(part.count);
          schedule.Shuffle(part, rows.data());
          for (const uint32_t row : rows) ASSERT_EQ(seen.at(row)++, part.epoch);
        }
      }
      EXPECT_THAT(seen, testing::Each(3));
      EXPECT_EQ(schedule.ExamplesBefore(3 * schedule.steps_per_epoch()), 3 * examples);
    }
  }
}

TEST(Schedule, BatchesOfSortedDataAreMixedAndDifferEachEpoch) {
  const DataSchedule schedule(60000, 1000, 1);
  std::vector<uint32_t> previous;
  for (const int64_t step : {0, 1, 59, 60}) {
    std::vector<uint32_t> rows(1000);
    schedule.Shuffle(schedule.BatchAt(step), rows.data());
    std::vector<int> tenths(10);
    for (const uint32_t row : rows) ++tenths[row / 6000];
    EXPECT_THAT(tenths, testing::Each(testing::AllOf(testing::Gt(65), testing::Lt(135))));
    EXPECT_NE(rows, std::exchange(previous, step == 0 ? rows : previous));
  }
}

TEST(Schedule, FractionalEpochsRoundUpToAStep) {
  const DataSchedule schedule(1000, 10, 0);
  EXPECT_EQ(schedule.StepsFor(0.07), 7);
  EXPECT_EQ(schedule.StepsFor(0.071), 8);
  EXPECT_EQ(schedule.StepsFor(3), 300);
}

}  // namespace
}  // namespace halyard
