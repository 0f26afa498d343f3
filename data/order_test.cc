#include "data/order.h"

#include <numeric>
#include <random>
#include <set>

#include "base/testing.h"

namespace halyard {
namespace {

std::vector<uint32_t> RowsAt(const ExampleOrder& order, const Stretch& stretch) {
  std::vector<uint32_t> rows(stretch.count);
  order.Rows(stretch, rows.data());
  return rows;
}

TEST(Order, EveryExampleCountsOnceAnEpoch) {
  for (const int examples : {1, 2, 3, 17, 128, 1000}) {
    for (const auto& [slots, window_bytes] : {std::pair{1, 1 << 20}, {2, 1}, {5, 37}}) {
      const DataSchedule schedule(examples, 16, 1);
      const ExampleOrder order(examples, 1, {.seed = 1, .window_bytes = window_bytes});
      std::vector<int> seen(examples);
      for (int64_t step = 0; step < 3 * schedule.steps_per_epoch(); ++step) {
        for (int slot = 0; slot < slots; ++slot) {
          const Stretch part = schedule.BatchAt(step).Part(slot, slots);
          ASSERT_LE(part.count, schedule.LargestPart(slots));
          for (const uint32_t row : RowsAt(order, part)) ASSERT_EQ(seen.at(row)++, part.epoch);
        }
      }
      EXPECT_THAT(seen, testing::Each(3));
      EXPECT_EQ(schedule.ExamplesBefore(3 * schedule.steps_per_epoch()), 3 * examples);
    }
  }
}

TEST(Order, AWindowNeedsOnlyItsOwnRowsAndNoMoreThanItsSize) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t examples = 1 + random() % 40000;
    const int64_t window_rows = 1 + random() % 10000;
    const ExampleOrder order(examples, 8, {.shuffle = trial % 5 != 0, .seed = trial, .window_bytes = 8 * window_rows});
    const std::vector<uint32_t> rows = RowsAt(order, {3, 0, examples});
    std::vector<int64_t> window_of(examples, -1);
    for (int64_t window = 0; window < order.windows(); ++window) {
      int64_t held = 0;
      for (const Range run : order.RowsOfWindow(3, window)) {
        for (int64_t row = run.begin; row < run.end; ++row, ++held)
          ASSERT_EQ(std::exchange(window_of.at(row), window), -1);
      }
      ASSERT_LE(held, 1.001 * window_rows);
    }
    for (int64_t place = 0; place < examples; ++place) {
      ASSERT_EQ(std::exchange(window_of.at(rows[place]), -1), order.WindowAt(place));
    }
  }
}

TEST(Order, BatchesOfSortedDataAreMixedAndDifferEachEpoch) {
  const DataSchedule schedule(60001, 1000, 1);
  for (const int64_t window_bytes : {60001, 60000, 9000}) {
    const ExampleOrder order(60001, 1, {.seed = 1, .window_bytes = window_bytes});
    std::set<std::vector<uint32_t>> batches;
    for (const int64_t step : {0, 1, 59, 61}) {
      const std::vector<uint32_t> rows = RowsAt(order, schedule.BatchAt(step));
      std::vector<int> tenths(10);
      for (const uint32_t row : rows) ++tenths[row / 6001];
      EXPECT_THAT(tenths, testing::Each(testing::AllOf(testing::Gt(60), testing::Lt(140))));
      EXPECT_TRUE(batches.insert(rows).second);
    }
  }
}

TEST(Order, WithoutShufflingItIsThatOfTheFiles) {
  EXPECT_THAT(RowsAt(ExampleOrder(100, 1, {.shuffle = false, .window_bytes = 7}), {5, 12, 4}),
              testing::ElementsAre(12, 13, 14, 15));
}

TEST(Schedule, FractionalEpochsRoundUpToAStep) {
  const DataSchedule schedule(1000, 10, 0);
  EXPECT_EQ(schedule.StepsFor(0.07), 7);
  EXPECT_EQ(schedule.StepsFor(0.071), 8);
  EXPECT_EQ(schedule.StepsFor(3), 300);
}

}  // namespace
}  // namespace halyard
