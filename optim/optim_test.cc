#include <numeric>

#include "base/random.h"
#include "base/testing.h"
#include "optim/initializer.h"
#include "optim/update.h"

namespace halyard {
namespace {

TEST(Update, SumsAnyNumberOfSlotsInOrderOverSeveralTiles) {
  constexpr int kSize = 4096 + 37;
  for (const int slots : {1, 2, 5}) {
    std::vector<std::vector<float>> gradients(slots, std::vector<float>(kSize));
    std::vector<const float*> pointers(slots);
    std::vector<float> values(kSize), expected(kSize);
    for (int slot = 0; slot < slots; ++slot) {
      pointers[slot] = gradients[slot].data();
      for (int i = 0; i < kSize; ++i) expected[i] += gradients[slot][i] = RandomUnit32(slot, i);
    }
    Update({RuleKind::kSgd, -1}, pointers, {values.data()}, 0, kSize);
    EXPECT_EQ(values, expected);
    EXPECT_NEAR(SquaresOfSum(pointers, 0, kSize), std::inner_product(values.begin(), values.end(), values.begin(), 0.0),
                1e-3);
  }
}

TEST(Initializer, OrthogonalRowsAreOrthonormal) {
  proto::Variable variable;
  variable.add_shape(20);
  variable.add_shape(80);
  variable.set_orthogonal(true);
  Layout layout;
  layout.Add(variable);
  std::vector<float> m(layout.size());
  Initialize(layout, 1, {0, layout.size()}, m.data());
  for (int a = 0; a < 20; ++a) {
    for (int b = 0; b < 20; ++b) {
      EXPECT_NEAR(std::inner_product(&m[a * 80], &m[a * 80] + 80, &m[b * 80], 0.0), a == b, 1e-5);
    }
  }
}

TEST(Initializer, HasTheStatedSpreadHoweverItIsSharded) {
  constexpr int kSize = 64000;
  Layout layout;
  proto::Variable variable;
  variable.add_shape(kSize);
  variable.set_uniform_limit(std::sqrt(3));
  layout.Add(variable);
  variable.set_truncated_normal_deviation(1 / 0.87962566);
  layout.Add(variable);
  std::vector<float> whole(layout.size()), sharded(layout.size());
  Initialize(layout, 1, {0, layout.size()}, whole.data());
  for (const Range shard : layout.Partition(3, 1)) Initialize(layout, 1, shard, &sharded[shard.begin]);
  EXPECT_EQ(whole, sharded);
  for (const int start : {0, kSize}) {
    double squares = 0;
    for (int i = 0; i < kSize; ++i) squares += whole[start + i] * whole[start + i];
    EXPECT_NEAR(squares / kSize, 1, 0.02);
  }
}

}  // namespace
}  // namespace halyard
