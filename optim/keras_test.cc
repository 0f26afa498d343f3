// Against the results of real Keras 3, which keras_reference.py recorded.
#include <hwy/targets.h>

#include "base/json.h"
#include "base/testing.h"
#include "job/optimizer_spec.h"
#include "job/proto_json.h"
#include "optim/learning_rate.h"
#include "optim/optimizer.h"
#include "optim/update.h"
#include "optim/update_plan.h"

namespace halyard {
namespace {

proto::Optimizer Parsed(const Json& json) {
  proto::Optimizer optimizer;
  EXPECT_OK(FromJson(json, optimizer));
  EXPECT_OK(CompleteOptimizer(optimizer));
  return optimizer;
}

// Each gradient comes as `slots` equal parts.
std::vector<float> AfterTenUpdates(const proto::Optimizer& optimizer, int slots) {
  Layout layout;
  for (const auto& [name, size] : {std::pair{"layer/kernel", 6}, {"layer/bias", 3}}) {
    proto::Variable variable;
    variable.set_name(name);
    variable.add_shape(size);
    layout.Add(variable);
  }
  const auto for_each_value = [&](const auto& visit) {
    for (const Range range : {layout.range(0), layout.range(1)}) {
      for (int i = 0; i < range.size(); ++i) visit(range.begin + i, i, range.size());
    }
  };
  const int64_t size = layout.size();
  std::vector<float> values(size), first(size, InitialState(optimizer)), second(size), third(size), part(size);
  for_each_value([&](int64_t at, int i, int count) { values[at] = std::cos(i + count); });
  const std::vector<const float*> gradients(slots, part.data());
  const UpdatePlan plan(optimizer, layout);
  for (int step = 0; step < 10; ++step) {
    for_each_value([&](int64_t at, int i, int count) { part[at] = (std::sin(step * (i + 1) + count) + 0.25) / slots; });
    std::vector<double> squares, scales(plan.scales());
    for (const auto& piece : plan.pieces())
      squares.push_back(SquaresOfSum(gradients, piece.range.begin, piece.range.end));
    if (!scales.empty()) plan.FindScales(squares, scales.data());
    for (const auto& piece : plan.pieces()) {
      Update(plan.RuleFor(piece, RuleForStep(optimizer, step), scales.data()), gradients,
             {values.data(), first.data(), second.data(), third.data()}, piece.range.begin, piece.range.end);
    }
  }
  std::vector<float> found;
  for_each_value([&](int64_t at, int, int) { found.push_back(values[at]); });
  return found;
}

TEST(Optimizers, AgreeWithKerasAtEveryVectorWidth) {
  const Json reference = ReadJsonFile("optim/keras_reference.json").value();
  ASSERT_FALSE(reference["cases"].empty());
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const Json& each : reference["cases"]) {
      for (const int slots : {1, 2, 4}) {
        // Keras finds Adam's bias correction in float32, which is good to five digits.
        EXPECT_THAT(AfterTenUpdates(Parsed(each["optimizer"]), slots),
                    testing::Pointwise(testing::FloatNear(1e-5), each["variables"].get<std::vector<float>>()))
            << each["optimizer"];
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Optimizers, FtrlStaysFiniteWhereKerasDividesByZero) {
  const Json json = {{"type", "ftrl"}, {"initial_accumulator_value", 0}, {"schedule", {{"warmup_steps", 3}}}};
  EXPECT_THAT(AfterTenUpdates(Parsed(json), 1),
              testing::Each(testing::Truly([](float x) { return std::isfinite(x); })));
}

TEST(Schedule, ABoundaryInEpochsChangesTheRateAsThatEpochEnds) {
  const Json json = ParseJson(R"({"type": "sgd", "learning_rate": 1,
      "schedule": {"warmup_epochs": 1, "piecewise": {"boundary_epochs": [2], "factors": [0.1]}}})")
                        .value();
  const proto::Optimizer optimizer = InSteps(Parsed(json), [](double epochs) { return 10 * epochs; });
  for (const auto& [step, rate] : {std::pair{5, 0.5}, {10, 1}, {19, 1}, {20, 0.1}})
    EXPECT_EQ(LearningRateAt(optimizer, step), rate);
}

}  // namespace
}  // namespace halyard
