#include "nn/backend/arena.h"

#include "base/random.h"
#include "base/testing.h"

namespace halyard {
namespace {

TEST(ArenaPlan, BuffersShareMemoryOnlyWhenTheirLivesAreApart) {
  struct Life {
    int64_t bytes;
    int first;
    int last;
  };
  for (int seed = 0; seed < 20; ++seed) {
    ArenaPlan plan;
    std::vector<Life> lives;
    int64_t sum = 0;
    for (int i = 0; i < 30; ++i) {
      const Life life = lives.emplace_back(Life{256 * static_cast<int64_t>(1 + RandomBits(seed, i) % 9), i,
                                                i + static_cast<int>(RandomBits(seed, 100 + i) % 6)});
      plan.Use(plan.Add(life.bytes), life.last);
      plan.Use(i, life.first);
      sum += life.bytes;
    }
    const int64_t size = plan.Place();
    EXPECT_LT(size, sum / 2);
    for (int a = 0; a < 30; ++a) {
      EXPECT_LE(plan.offset(a) + lives[a].bytes, size);
      for (int b = a + 1; b < 30 && b <= lives[a].last; ++b) {
        EXPECT_TRUE(plan.offset(a) + lives[a].bytes <= plan.offset(b) ||
                    plan.offset(b) + lives[b].bytes <= plan.offset(a));
      }
    }
  }
}

}  // namespace
}  // namespace halyard
