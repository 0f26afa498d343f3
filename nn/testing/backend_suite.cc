#include "nn/testing/backend_suite.h"

#include <numeric>

#include "nn/testing/problem.h"
#include "nn/testing/reference.h"

namespace halyard {
namespace {

constexpr char kHead[] = R"({"flatten": {}}, {"dense": {"units": 5}})";

std::vector<float> Gradients(Program& program, const Problem& problem, const Batch& batch, Score* score = nullptr) {
  std::vector<float> gradients(problem.variables.size());
  Score result(3);
  EXPECT_OK(program.Run(batch, problem.variables.data(), gradients.data(), [](int64_t) {}, result));
  if (score != nullptr) *score = result;
  return gradients;
}

double Norm(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

void ExpectScore(const Score& found, const Score& expected, double tolerance) {
  EXPECT_EQ(found.examples(), expected.examples());
  EXPECT_NEAR(found.loss(), expected.loss(), tolerance * expected.loss());
  // Rounding may turn a near tie.
  EXPECT_NEAR(found.sums[2], expected.sums[2], tolerance > 1e-3 ? 1 : 0);
}

// Checks the device's fused graphs against the reference's unfused ones: scores directly, and each variable's
// gradient against central differences along random directions. The batch is short, and follows a full one.
void ExpectRight(Device& device, const DeviceUnderTest& limits, double leeway, const Case& c) {
  // Larger sums gather more float32 error, but lower precisions average theirs out.
  const double tolerance = std::max(limits.tolerance, leeway * 1e-4);
  SCOPED_TRACE(c.layers);
  const Problem problem(c);
  const Batch batch = problem.Rows(0, c.rows - 1);
  const std::vector<double> exact(problem.variables.begin(), problem.variables.end());
  const auto evaluation = device.Compile(problem.Build(Pass::kEvaluation).graph, problem.examples).value();
  Score evaluated(3);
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

  const bool kinked =
      std::ranges::any_of(plain.graph.ops, [](const Op& op) { return op.finish.relu || op.Is<op::MaxPool>(); });
  const double allowed = std::max(tolerance, kinked ? limits.kinked_tolerance : 0);
  constexpr double kStep = 1e-9;
  for (int variable = 0; variable < plain.layout.variables().size(); ++variable) {
    if (plain.layout.variables()[variable].statistic()) continue;
    const Range range = plain.layout.range(variable);
    const double norm = Norm(std::span(gradients).subspan(range.begin, range.size()));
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

}  // namespace

void BackendSuite::SetUp() {
  absl::StatusOr<std::shared_ptr<Device>> device = GetParam().open();
  if (absl::IsNotFound(device.status())) GTEST_SKIP() << device.status().message();
  ASSERT_OK(device);
  device_ = *std::move(device);
}

TEST_P(BackendSuite, DenseAndElementwiseLayersPassTheGradientCheck) {
  for (
      const char* layers : {
          R"({"dense": {"units": 33, "activation": "relu"}})",
          R"({"dense": {"units": 16, "use_bias": false}}, {"relu": {}}, {"dropout": {"rate": 0.4}})",
          R"({"dense": {"units": 9}}, {"dropout": {"rate": 0.3}}, {"activation": "relu"}, {"dropout": {"rate": 0.2}})",
          R"({"dense": {"units": 9, "activation": "softmax"}}, {"dropout": {"rate": 0.3}})",
          R"({"dense": {"units": 40}}, {"softmax": {}}, {"relu": {}})",
          R"({"dense": {"units": 9, "activation": "relu"}}, {"rescaling": {"scale": -2, "offset": 0.5}}, {"relu": {}})",
          R"({"dense": {"units": 9, "activation": "relu"}}, {"rescaling": {"scale": 3}}, {"relu": {}})",
          R"({"dropout": {"rate": 0.5}}, {"rescaling": {"scale": 2, "offset": -1}}, {"dense": {"units": 1}})",
      }) {
    for (const Shape& input : {Shape{7}, Shape{3, 20}}) {
      ExpectRight(*device_, GetParam(), 1, {input, absl::StrCat(layers, ",", kHead)});
    }
  }
}

TEST_P(BackendSuite, ConvolutionAndPoolingPassTheGradientCheck) {
  for (
      const char* layers : {
          R"({"conv2d": {"filters": 16, "kernel_size": 3, "activation": "relu"}}, {"max_pooling2d": {}}, {"dropout": {"rate": 0.25}})",
          R"({"conv2d": {"filters": 20, "kernel_size": [2, 3], "strides": 2, "padding": "same"}}, {"max_pooling2d": {}},
              {"conv2d": {"filters": 7, "kernel_size": 1, "use_bias": false, "activation": "relu"}})",
          R"({"conv2d": {"filters": 3, "kernel_size": 5, "activation": "relu"}}, {"dropout": {"rate": 0.2}},
              {"conv2d": {"filters": 24, "kernel_size": 3, "strides": [1, 2], "activation": "relu"}},
              {"max_pooling2d": {"pool_size": 3, "strides": 2, "padding": "same"}})",
          R"({"conv2d": {"filters": 20, "kernel_size": 3}}, {"rescaling": {"scale": 1, "offset": 0.5}},
              {"conv2d": {"filters": 8, "kernel_size": 3, "padding": "same"}}, {"softmax": {}})",
          R"({"max_pooling2d": {"pool_size": [1, 2]}}, {"dense": {"units": 19, "activation": "relu"}},
              {"max_pooling2d": {"pool_size": 2, "strides": 3}}, {"rescaling": {"scale": -1}})",
      }) {
    for (const Shape& input : {Shape{10, 12}, Shape{9, 11, 3}, Shape{8, 8, 17}}) {
      ExpectRight(*device_, GetParam(), 1, {input, absl::StrCat(layers, ",", kHead)});
    }
  }
}

TEST_P(BackendSuite, WideConvolutionsPassTheGradientCheck) {
  // Large enough for Winograd's algorithm and for tensor cores.
  for (const auto& [padding, channels] : {std::pair{"valid", 32}, {"same", 32}, {"valid", 20}}) {
    const std::string layers =
        absl::StrCat(R"({"rescaling": {"scale": 0.004}},
        {"conv2d": {"kernel_size": 3, "activation": "relu", "filters": )",
                     channels, R"(}},
        {"conv2d": {"filters": )",
                     channels + 16, R"(, "kernel_size": 3, "activation": "relu", "padding": ")", padding, R"("}},
        {"max_pooling2d": {}}, {"dropout": {"rate": 0.25}},)",
                     kHead);
    ExpectRight(*device_, GetParam(), 3, {.input = {16, 17}, .layers = layers, .rows = 8, .type = ElementType::kUint8});
  }
}

TEST_P(BackendSuite, BatchesLargerThanTheCachesPassTheGradientCheck) {
  for (
      const char* tail :
      {R"({"dropout": {"rate": 0.3}}, {"conv2d": {"filters": 3, "kernel_size": 1}})",
       R"({"max_pooling2d": {}}, {"dropout": {"rate": 0.3}}, {"conv2d": {"filters": 2, "kernel_size": 1, "strides": 2}})"}) {
    const std::string layers =
        absl::StrCat(R"({"conv2d": {"filters": 40, "kernel_size": 2, "activation": "relu"}},)", tail, ",", kHead);
    ExpectRight(*device_, GetParam(), 10, {.input = {41, 41}, .layers = layers, .rows = 23});
  }
}

TEST_P(BackendSuite, NormalizationAndResidualBlocksPassTheGradientCheck) {
  const std::string unit = R"({"conv2d": {"filters": 16, "kernel_size": 3, "padding": "same", "use_bias": false}},
                              {"batch_normalization": {}})";
  for (
      const std::string& layers : std::vector<std::string>{
          absl::StrCat(
              unit,
              R"(, {"relu": {}}, {"repeat": {"count": 2, "layers": [{"residual": {"activation": "relu", "layers": [)",
              unit, R"(, {"relu": {}},)", unit, R"(]}}]}}, {"global_average_pooling2d": {}})"),
          R"({"conv2d": {"filters": 8, "kernel_size": 1, "activation": "relu"}}, {"residual": {"activation": "relu",
              "layers": [{"conv2d": {"filters": 24, "kernel_size": 3, "strides": 2, "padding": "same", "use_bias": false}},
                         {"batch_normalization": {"center": false, "momentum": 0.5}}],
              "shortcut": [{"average_pooling2d": {}}, {"channel_padding": {"channels": 8}}]}})",
          R"({"rescaling": {"scale": 1, "offset": 2}}, {"batch_normalization": {"scale": false}},
              {"conv2d": {"filters": 5, "kernel_size": 2}}, {"average_pooling2d": {"pool_size": 3, "strides": 2, "padding": "same"}},
              {"residual": {"layers": [{"dropout": {"rate": 0.5}}], "shortcut": [{"dense": {"units": 5, "activation": "relu"}}]}},
              {"channel_padding": {"channels": 1}}, {"residual": {"layers": [{"rescaling": {"scale": 1}}]}})",
          R"({"residual": {"layers": [{"conv2d": {"filters": 32, "kernel_size": 1, "strides": [1, 2]}}, {"flatten": {}}],
                            "shortcut": [{"conv2d": {"filters": 16, "kernel_size": 1}}, {"flatten": {}}]}})",
          R"({"conv2d": {"filters": 7, "kernel_size": 5, "use_bias": false}}, {"flatten": {}}, {"batch_normalization": {}})",
      }) {
    ExpectRight(*device_, GetParam(), 3, {{8, 6, 3}, absl::StrCat(layers, ",", kHead)});
  }
}

// With no kinks, these hold every precision to its own tolerance.
TEST_P(BackendSuite, SmoothConvolutionalModelsPassTheGradientCheck) {
  for (
      const char* layers : {
          R"({"conv2d": {"filters": 16, "kernel_size": 3}}, {"conv2d": {"filters": 32, "kernel_size": [3, 2], "strides": 2, "padding": "same"}},
              {"dropout": {"rate": 0.3}}, {"conv2d": {"filters": 48, "kernel_size": 1, "strides": [1, 2]}},
              {"conv2d": {"filters": 24, "kernel_size": 2, "padding": "same"}})",
          R"({"conv2d": {"filters": 32, "kernel_size": 5, "padding": "same", "use_bias": false}}, {"batch_normalization": {"center": false}},
              {"residual": {"layers": [{"conv2d": {"filters": 16, "kernel_size": 3, "padding": "same", "use_bias": false}}, {"batch_normalization": {}},
                                       {"conv2d": {"filters": 32, "kernel_size": 3, "padding": "same"}}]}})",
          R"({"conv2d": {"filters": 80, "kernel_size": 2}}, {"conv2d": {"filters": 96, "kernel_size": 3, "strides": 3}}, {"average_pooling2d": {}})",
      }) {
    ExpectRight(*device_, GetParam(), 3, {{9, 11, 3}, absl::StrCat(layers, ",", kHead)});
  }
  // More than a million values in a layer.
  ExpectRight(*device_, GetParam(), 10,
              {.input = {63, 67},
               .layers = absl::StrCat(R"({"conv2d": {"filters": 16, "kernel_size": 1, "use_bias": false}},
      {"batch_normalization": {"epsilon": 1}}, {"conv2d": {"filters": 32, "kernel_size": 1}}, {"average_pooling2d": {"pool_size": 4}},)",
                                      kHead),
               .rows = 17});
}

TEST_P(BackendSuite, RecurrentLayersPassTheGradientCheck) {
  for (const char* layers :
       {R"({"lstm": {"units": 64}})", R"({"dense": {"units": 4}}, {"lstm": {"units": 19, "return_sequences": true}},
                                {"dropout": {"rate": 0.2}}, {"lstm": {"units": 32, "return_sequences": true}})"}) {
    for (const int rows : {6, 37}) {
      ExpectRight(*device_, GetParam(), 1,
                  {.input = {rows == 6 ? 5 : 2, 3}, .layers = absl::StrCat(layers, ",", kHead), .rows = rows});
    }
  }
}

TEST_P(BackendSuite, LossesPassTheGradientCheck) {
  const std::string softmax = R"({"dense": {"units": 70, "activation": "softmax"}})";
  for (const Case& c : std::vector<Case>{
           {{6}, softmax, R"("sparse_categorical_crossentropy")"},
           {{6}, softmax, R"("categorical_crossentropy")", 70},
           {{6}, softmax, R"("mse")", 70},
           {{6}, R"({"dense": {"units": 3}})", R"("mean_squared_error")", 3},
           {{6}, R"({"dense": {"units": 1}})", R"("mse")"},
           {.input = {300},
            .layers = R"({"dense": {"units": 256, "activation": "relu"}}, {"dense": {"units": 5}})",
            .rows = 150},
       }) {
    ExpectRight(*device_, GetParam(), 1, c);
  }
}

TEST_P(BackendSuite, SlotsSumToTheirBatchWithTheSameDropout) {
  const Problem problem({{40}, absl::StrCat(R"({"dense": {"units": 64}}, {"dropout": {"rate": 0.5}},)", kHead)});
  const auto program = device_->Compile(problem.Build(Pass::kTraining).graph, problem.examples).value();
  const std::vector<float> whole = Gradients(*program, problem, problem.Rows(0, 6));
  std::vector<float> rest = whole;
  for (const Batch& slot : {problem.Rows(0, 4), problem.Rows(4, 2)}) {
    std::ranges::transform(rest, Gradients(*program, problem, slot), rest.begin(), std::minus());
  }
  EXPECT_LT(Norm(rest), 1e-5 * Norm(whole));
  EXPECT_EQ(Gradients(*program, problem, problem.Rows(0, 6)), whole);
}

TEST_P(BackendSuite, GradientsAreFinalWhenAnnounced) {
  const Problem problem(
      {{5, 5},
       absl::StrCat(
           R"({"conv2d": {"filters": 4, "kernel_size": 2}}, {"batch_normalization": {}}, {"dense": {"units": 3}},)",
           kHead)});
  const auto program = device_->Compile(problem.Build(Pass::kTraining).graph, problem.examples).value();
  std::vector<float> gradients(problem.variables.size()), announced = gradients;
  int64_t until = gradients.size();
  Score score(3);
  ASSERT_OK(program->Run(
      problem.Rows(0, 6), problem.variables.data(), gradients.data(),
      [&](int64_t from) {
        ASSERT_LT(from, until);
        std::copy(gradients.begin() + from, gradients.begin() + std::exchange(until, from), announced.begin() + from);
      },
      score));
  EXPECT_EQ(until, 0);
  EXPECT_EQ(announced, gradients);
}

}  // namespace halyard
