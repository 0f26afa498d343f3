#include "ps/tables/row_cache.h"

#include <map>

#include "base/random.h"
#include "base/testing.h"

namespace halyard {
namespace {

TEST(RowCache, AgreesWithAMapWhileItGrowsAndShrinks) {
  RowCache cache(3);
  std::map<Key, float> expected;
  for (int event = 0; event < 300'000; ++event) {
    const bool filling = event / 100'000 != 1;
    const Key key = Key::OfUnsigned(0, RandomBits(1, event) % 40'000);
    uint32_t slot = 0;
    cache.Find({&key, 1}, cache.floats(), &slot);
    ASSERT_EQ(slot, cache.Find(key));
    ASSERT_EQ(slot != RowCache::kAbsent, expected.contains(key));
    ASSERT_OK(cache.Reserve(1));
    if (slot == RowCache::kAbsent) {
      if (filling) cache.values(cache.Add(key, event))[2] = expected[key] = event;
      continue;
    }
    ASSERT_EQ(cache.values(slot)[2], expected[key]);
    if (filling && event % 4 != 0) continue;
    cache.Erase(slot);
    expected.erase(key);
  }
  cache.Sweep(cache.size(), 250'000);
  std::erase_if(expected, [](const auto& row) { return row.second <= 250'000; });
  EXPECT_EQ(cache.size(), expected.size());
}

TEST(RowCache, AWantedRowIsNotColdUntilTheNextStepIsOver) {
  RowCache cache(1);
  ASSERT_OK(cache.Reserve(3));
  for (const int step : {30, 10, 20}) cache.Add(Key::OfUnsigned(0, step), step);
  cache.Want(1, 300);
  EXPECT_EQ(cache.NextCold(300), 2);
  EXPECT_EQ(cache.NextCold(301), 2);
  EXPECT_EQ(cache.NextCold(302), 1);
}

TEST(RowCache, ARowCostsUnder24BytesBeyondItsFloats) {
  RowCache cache(1);
  double most = 0;
  for (int64_t rows = 0; rows < 2'000'000;) {
    ASSERT_OK(cache.Reserve(100));
    for (int i = 0; i < 100; ++i) cache.Add(Key::OfUnsigned(0, rows++), 0);
    if (rows > 100'000) most = std::max(most, static_cast<double>(cache.bytes()) / rows - sizeof(float));
  }
  EXPECT_LT(most, 24);
}

}  // namespace
}  // namespace halyard
