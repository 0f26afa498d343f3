#include "nn/testing/gradient_check.h"

#include <numeric>

#include "base/testing.h"
#include "nn/metrics.h"
#include "nn/testing/reference.h"

namespace halyard {
namespace {

void ExpectScore(const Score& found, const Score& expected, double tolerance) {
  EXPECT_EQ(found.examples(), expected.examples());
  EXPECT_NEAR(found.loss(), expected.loss(), tolerance * expected.loss());
  // Rounding may turn a near tie.
  ASSERT_EQ(found.sums.size(), expected.sums.size());
  for (size_t i = 2; i < found.sums.size(); ++i) {
    EXPECT_NEAR(found.sums[i], expected.sums[i], tolerance * expected.sums[i] + (tolerance > 1e-3 ? 1 : 0)) << i;
  }
}

bool HasKink(const Op& op) {
  const auto* activate = op.AsPortable<op::Activate>();
  const auto* loss = op.As<Objective>();
  return op.finish.relu || op.Is<op::MaxPool>() || op.AsPortable<op::MaxOfSteps>() != nullptr ||
         (activate != nullptr && activate->function >= Function::kSelu) ||
         (loss != nullptr && loss->kind == LossKind::kAbsoluteError);
}

}  // namespace

double Norm(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

std::vector<float> Gradients(Program& program, const Problem& problem, const Batch& batch, Score* score) {
  std::vector<float> gradients(problem.variables.size());
  Score result(ScoreSize(problem.spec));
  EXPECT_OK(program.Run(batch, problem.variables.data(), gradients.data(), [](int64_t) {}, result));
  if (score != nullptr) *score = result;
  return gradients;
}

void ExpectRight(Device& device, const DeviceUnderTest& limits, double leeway, const Case& c) {
  // Larger sums gather more float32 error, but lower precisions average theirs out.
  const double tolerance = std::max(limits.tolerance, leeway * 1e-4);
  SCOPED_TRACE(c.layers);
  const Problem problem(c);
  const Batch batch = problem.Rows(0, c.rows - 1);
  const std::vector<double> exact(problem.variables.begin(), problem.variables.end());
  const auto evaluation = device.Compile(problem.Build(Pass::kEvaluation).graph, problem.examples).value();
  Score evaluated(ScoreSize(problem.spec));
  ASSERT_OK(evaluation->Run(batch, problem.variables.data(), nullptr, [](int64_t) {}, evaluated));
  ExpectScore(evaluated, ReferenceScore(problem.Build(Pass::kEvaluation, false).graph, problem.examples, batch, exact),
              tolerance);

  const Model plain = problem.Build(Pass::kTraining, false);
  const auto training = device.Compile(problem.Build(Pass::kTraining).graph, problem.examples).value();
  Gradients(*training, problem, problem.Rows(0, c.rows));
  Score score;
  const std::vector<float> gradients = Gradients(*training, problem, batch, &score);
  std::map<int64_t, double> deltas;
  ExpectScore(score, ReferenceScore(plain.graph, problem.examples, batch, exact, &deltas), tolerance);
  for (const auto& [position, delta] : deltas) {
    EXPECT_NEAR(gradients[position], delta, tolerance * (0.01 + std::abs(delta)));
  }

  const bool kinked = std::ranges::any_of(plain.graph.ops, HasKink);
  const double allowed = std::max(tolerance, kinked ? limits.kinked_tolerance : 0);
  constexpr double kStep = 1e-9;
  for (int variable = 0; variable < plain.layout.variables().size(); ++variable) {
    if (plain.layout.variables()[variable].statistic()) continue;
    const Range range = plain.layout.range(variable);
    const double norm = Norm(std::span(gradients).subspan(range.begin, range.size()));
    if (plain.layout.variables()[variable].frozen()) {
      EXPECT_EQ(norm, 0);
      continue;
    }
    // A softmax cancels a key's bias, which leaves only the rounding of what is added to it.
    if (plain.layout.variables()[variable].name().ends_with("key/bias")) {
      EXPECT_LT(norm, tolerance * Norm(gradients));
      continue;
    }
    EXPECT_GT(norm, 0);
    for (int direction = 0; direction < 2; ++direction) {
      std::vector<double> above = exact, below = exact;
      double slope = 0;
      for (int64_t i = range.begin; i < range.end; ++i) {
        const double sign = RandomBits(direction, i) % 2 == 0 ? 1 : -1;
        above[i] += sign * kStep;
        below[i] -= sign * kStep;
        slope += sign * gradients[i];
      }
      const double rise = ReferenceScore(plain.graph, problem.examples, batch, above).loss() -
                          ReferenceScore(plain.graph, problem.examples, batch, below).loss();
      EXPECT_NEAR(slope, rise / (2 * kStep) * batch.gradient_scale, allowed * norm + 2e-5)
          << plain.layout.variables()[variable].name();
    }
  }
}

}  // namespace halyard
