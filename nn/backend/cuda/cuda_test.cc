// All but the first are skipped, with the reason, where there is no GPU.
#include <dlfcn.h>
#include <google/protobuf/text_format.h>

#include <filesystem>

#include "nn/backend/gpu.h"
#include "nn/testing/backend_suite.h"
#include "nn/testing/problem.h"
#include "optim/optimizer.h"
#include "optim/update.h"

namespace halyard {
namespace {

TEST(Library, LoadsIntoAProgramThatHasTheProjectsMessages) {
  const std::filesystem::path library = "nn/backend/cuda/libhalyard_cuda.so";
  if (!exists(library)) GTEST_SKIP() << "built without the CUDA toolkit";
  EXPECT_NE(dlopen(library.c_str(), RTLD_NOW), nullptr) << dlerror();
}

absl::StatusOr<std::shared_ptr<GpuDevice>> OpenGpu(GpuPrecision precision) {
  ASSIGN_OR_RETURN(GpuBackend * backend, GpuBackend::Load());
  return backend->Open(0, precision);
}

INSTANTIATE_TEST_SUITE_P(
    Cuda, BackendSuite,
    testing::Values(DeviceUnderTest{"Exact", [] { return OpenGpu(GpuPrecision::kExact); }, 1e-4},
                    DeviceUnderTest{"Tf32", [] { return OpenGpu(GpuPrecision::kTf32); }, 5e-3, 0.1},
                    DeviceUnderTest{"Bfloat16", [] { return OpenGpu(GpuPrecision::kBfloat16); }, 4e-2, 0.4}),
    testing::PrintToStringParamName());

class Resident : public testing::Test {
 protected:
  void SetUp() override {
    absl::StatusOr<std::shared_ptr<GpuDevice>> device = OpenGpu(GpuPrecision::kExact);
    if (absl::IsNotFound(device.status())) GTEST_SKIP() << device.status().message();
    device_ = device.value();
  }

  // Three lanes, of which later rounds leave some empty, against the same gradients applied by the CPU's update.
  void ExpectUpdatesAsAShardDoes(const proto::Optimizer& optimizer, bool async) {
    constexpr int kLanes = 3;
    constexpr int kRounds = 70;
    // The second layer is large enough to be updated while the backward pass goes on.
    const Problem problem(
        {{20}, R"({"dense": {"units": 600, "use_bias": false}}, {"batch_normalization": {"momentum": 0.5}},
                                    {"dense": {"units": 500}}, {"dropout": {"rate": 0.1}}, {"dense": {"units": 5}})"});
    const Model model = problem.Build(Pass::kTraining);
    const int64_t size = model.layout.size();
    const UpdatePlan plan(optimizer, model.layout);
    const auto work = [&](int64_t round, int lane) {
      return Work{problem.Rows(lane, lane > 2 - round % 3 ? 0 : 4),
                  RuleForStep(optimizer, async ? round * kLanes + lane : round)};
    };
    const auto trainer = device_
                             ->CompileResident({model.graph, problem.examples, nullptr, nullptr, size, plan,
                                                work(0, 0).rule.kind, kLanes, async})
                             .value();
    ASSERT_OK(trainer->Write(0, 0, problem.variables));
    std::map<std::pair<int64_t, int>, double> losses;
    ASSERT_OK(trainer->Train(kRounds, work, [&](int64_t round, int lane, const Score& score) {
      losses[{round, lane}] = score.loss();
      return absl::OkStatus();
    }));

    const auto program = device_->Compile(model.graph, problem.examples).value();
    std::vector<float> expected = problem.variables, first(size), second(size), third(size), gradients(kLanes * size);
    const Planes planes = {expected.data(), first.data(), second.data(), third.data()};
    for (int round = 0; round < kRounds; ++round) {
      std::vector<const float*> filled;
      for (int lane = 0; lane < kLanes && !work(round, lane).batch.examples.empty(); ++lane) {
        Score score(3);
        ASSERT_OK(
            program->Run(work(round, lane).batch, expected.data(), &gradients[lane * size], [](int64_t) {}, score));
        ASSERT_NEAR(losses.at({round, lane}), score.loss(), 1e-3 * (1 + score.loss())) << round;
        filled.push_back(&gradients[lane * size]);
      }
      for (size_t lane = 0; lane < (async ? filled.size() : 1); ++lane) {
        const std::span applied = async ? std::span(filled).subspan(lane, 1) : std::span(filled);
        std::vector<double> squares, scales(plan.scales());
        for (const auto& piece : plan.pieces())
          squares.push_back(SquaresOfSum(applied, piece.range.begin, piece.range.end));
        if (plan.scales() > 0) plan.FindScales(squares, scales.data());
        for (const auto& piece : plan.pieces()) {
          Update(plan.RuleFor(piece, work(round, lane).rule, scales.data()), applied, planes, piece.range.begin,
                 piece.range.end);
        }
      }
    }
    std::vector<float> found(size);
    ASSERT_OK(trainer->Read(0, 0, found));
    for (int64_t i = 0; i < size; ++i) ASSERT_NEAR(found[i], expected[i], 1e-4) << i;
    EXPECT_NE(found, problem.variables);
  }

  std::shared_ptr<GpuDevice> device_;
};

TEST_F(Resident, EveryRuleUpdatesAsAShardDoes) {
  for (const char* settings : {
           "type: sgd",
           "type: sgd momentum: 0.5 clipnorm: 0.1",
           "type: sgd momentum: 0.5 nesterov: true global_clipnorm: 0.1",
           "type: adam learning_rate: 1e-5",
           "type: adamw learning_rate: 1e-5 amsgrad: true weight_decay: 10 exclude_from_weight_decay: 'bias'",
           "type: adadelta rho: 0.95",
           "type: adagrad clipvalue: 0.01",
           "type: rmsprop learning_rate: 1e-5 rho: 0.9 momentum: 0.5 centered: true",
           "type: ftrl beta: 1 l1_regularization_strength: 1e-3",
       }) {
    SCOPED_TRACE(settings);
    proto::Optimizer optimizer;
    optimizer.set_epsilon(1e-3);
    optimizer.set_learning_rate(1e-3);
    ASSERT_TRUE(google::protobuf::TextFormat::MergeFromString(settings, &optimizer));
    for (const bool async : {false, true}) ExpectUpdatesAsAShardDoes(optimizer, async);
  }
}

TEST_F(Resident, RunningOutOfMemorySaysSoAndLeavesTheCardUsable) {
  const Problem problem({{4}, R"({"dense": {"units": 5}})"});
  const Model model = problem.Build(Pass::kTraining);
  const UpdatePlan plan(proto::Optimizer(), model.layout);
  const absl::Status huge =
      device_->CompileResident({model.graph, problem.examples, nullptr, nullptr, int64_t{1} << 40, plan}).status();
  EXPECT_THAT(huge.ToString(), testing::HasSubstr("RESOURCE_EXHAUSTED: out of GPU memory"));
  EXPECT_OK(device_->CompileResident({model.graph, problem.examples, nullptr, nullptr, model.layout.size(), plan}));
}

}  // namespace
}  // namespace halyard
