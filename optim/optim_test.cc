#include <hwy/targets.h>

#include <numeric>

#include "base/random.h"
#include "base/testing.h"
#include "optim/initializer.h"
#include "optim/optimizer.h"
#include "optim/update.h"

namespace halyard {
namespace {

// The rules as Keras documents them, in double precision.
void Reference(const proto::Optimizer& o, int t, double g, double& w, double& a, double& b) {
  const double rate = o.learning_rate();
  if (o.type() == proto::Optimizer::sgd) {
    a = o.momentum() * a - rate * g;
    w += o.nesterov() ? o.momentum() * a - rate * g : a;
  } else if (o.type() == proto::Optimizer::adam) {
    a = o.beta_1() * a + (1 - o.beta_1()) * g;
    b = o.beta_2() * b + (1 - o.beta_2()) * g * g;
    w -= rate * std::sqrt(1 - std::pow(o.beta_2(), t)) / (1 - std::pow(o.beta_1(), t)) * a /
         (std::sqrt(b) + o.epsilon());
  } else {
    a = o.rho() * a + (1 - o.rho()) * g * g;
    const double delta = -g * std::sqrt(b + o.epsilon()) / std::sqrt(a + o.epsilon());
    b = o.rho() * b + (1 - o.rho()) * delta * delta;
    w += rate * delta;
  }
}

proto::Optimizer Make(proto::Optimizer::Type type, double rate, double momentum = 0, bool nesterov = false) {
  proto::Optimizer optimizer;
  optimizer.set_type(type);
  optimizer.set_learning_rate(rate);
  optimizer.set_momentum(momentum);
  optimizer.set_nesterov(nesterov);
  return optimizer;
}

void ExpectFollowsReference(const proto::Optimizer& optimizer, int slots) {
  constexpr int kSize = 2048 + 37;
  std::vector<float> w(kSize, 0.5), a(kSize), b(kSize);
  std::vector<double> expected(kSize, 0.5), expected_a(kSize), expected_b(kSize);
  for (int step = 0; step < 10; ++step) {
    std::vector<std::vector<float>> gradients(slots, std::vector<float>(kSize));
    std::vector<const float*> pointers(slots);
    for (int i = 0; i < kSize; ++i) {
      double sum = 0;
      for (int slot = 0; slot < slots; ++slot) {
        sum += gradients[slot][i] = RandomUnit32(RandomBits(step, slot), i) + 0.1F;
        pointers[slot] = gradients[slot].data();
      }
      Reference(optimizer, step + 1, sum, expected[i], expected_a[i], expected_b[i]);
    }
    Update(RuleForStep(optimizer, step), pointers, {w.data(), a.data(), b.data()}, 0, kSize);
  }
  for (int i = 0; i < kSize; ++i) ASSERT_NEAR(w[i], expected[i], 2e-6) << optimizer.DebugString() << slots;
}

TEST(Update, FollowsKerasAtEveryVectorWidth) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const int slots : {1, 2, 4}) {
      ExpectFollowsReference(Make(proto::Optimizer::sgd, 0.01), slots);
      ExpectFollowsReference(Make(proto::Optimizer::sgd, 0.01, 0.9), slots);
      ExpectFollowsReference(Make(proto::Optimizer::sgd, 0.01, 0.9, true), slots);
      ExpectFollowsReference(Make(proto::Optimizer::adam, 0.01), slots);
      ExpectFollowsReference(Make(proto::Optimizer::adadelta, 1), slots);
    }
  }
  hwy::SetSupportedTargetsForTest(0);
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
