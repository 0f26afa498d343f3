// Layers, losses and metrics against Keras 3, forward and after ten updates. layers_generate.py ran the same models on
// the same weights and data.
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>

#include "base/json.h"
#include "base/testing.h"
#include "nn/backend/cpu/cpu_device.h"
#include "nn/metrics.h"
#include "nn/onnx/export.h"
#include "nn/testing/problem.h"
#include "optim/initializer.h"

namespace halyard {
namespace {

constexpr int kBatch = 8;
constexpr int kExamples = 3 * kBatch;
constexpr int kPredicted = 4;
constexpr float kLearningRate = 0.05F;
// The expected values have six digits.
constexpr double kTolerance = 3e-5;

const Json& Cases() {
  static const Json cases = ReadJsonFile("tests/parity/layers_cases.json").value();
  return cases;
}

std::vector<float> Noise(const std::string& name, int64_t count) {
  uint32_t state = 0;
  for (const uint8_t byte : name) state = state * 131 + byte;
  std::vector<float> values(count);
  for (float& value : values) value = ((state = state * 1664525 + 1013904223) >> 21) / 1024.0F - 1;
  return values;
}

std::vector<float> WholeNumbers(const std::string& name, int64_t count, int64_t limit) {
  std::vector<float> values = Noise(name, count);
  for (float& value : values) value = std::floor((value + 1) / 2 * limit);
  return values;
}

std::vector<float> Features(const Input& input, bool padded) {
  const int64_t count = kExamples * ElementCount(input.shape), steps = input.shape[0];
  std::vector<float> values =
      input.id_count > 0 ? WholeNumbers(input.name, count, input.id_count) : Noise(input.name, count);
  const std::vector<float> padding = Noise(input.name + "/padding", kExamples * steps);
  for (int64_t i = 0; padded && i < count; ++i) {
    const int64_t step = i / (count / kExamples / steps);
    if (step % steps != 1 && padding[step] < -0.25) values[i] = 0;
    if (step % steps == 1 && input.id_count > 0) values[i] = std::max(values[i], 1.0F);
  }
  return values;
}

std::vector<float> Labels(const proto::Loss& loss, int outputs) {
  if (loss.type() == proto::Loss::binary_crossentropy) return WholeNumbers("labels", kExamples * outputs, 2);
  std::vector<float> classes = WholeNumbers("labels", kExamples, outputs),
                     labels = Noise("labels", kExamples * outputs);
  if (loss.type() == proto::Loss::sparse_categorical_crossentropy) return classes;
  for (size_t i = 0; i < labels.size(); ++i) {
    labels[i] =
        loss.type() == proto::Loss::categorical_crossentropy ? classes[i / outputs] == i % outputs : 2 * labels[i];
  }
  return labels;
}

std::vector<float> Weights(const proto::Variable& variable) {
  const float centre = variable.name().ends_with("gamma") || variable.name().ends_with("variance") ? 1 : 0;
  std::vector<float> values = Noise(variable.name(), ElementCount(variable.shape()));
  for (float& value : values) value = centre + value / (variable.shape(0) > 30 || variable.shape_size() == 4 ? 4 : 2);
  return values;
}

void ExpectNear(const std::vector<double>& found, const Json& expected, const std::string& what) {
  ASSERT_EQ(found.size(), expected.size()) << what;
  for (size_t i = 0; i < found.size(); ++i) {
    EXPECT_NEAR(found[i], expected[i].get<double>(), kTolerance * (1 + std::abs(found[i]))) << what << " " << i;
  }
}

class KerasParity : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    Json fields = Cases()[GetParam()];
    MakeFeatures(fields["inputs"]);
    for (const char* own : {"inputs", "updates"}) fields.erase(own);
    const std::string text = fields.dump();
    spec_ = ParseModel(text.substr(1, text.size() - 2)).value();
    const Model model = BuildModel(spec_, examples_, kPredicted, Pass::kPrediction).value();
    layout_ = model.layout;
    outputs_ = model.outputs;
    labels_ = Labels(spec_.loss(), outputs_);
    examples_.labels = labels_.data();
    examples_.label_width = labels_.size() / kExamples;
    variables_.resize(layout_.size());
    for (int i = 0; i < layout_.variables().size(); ++i) {
      std::ranges::copy(Weights(layout_.variables()[i]), &variables_[layout_.range(i).begin]);
    }
    std::iota(order_.begin(), order_.end(), 0);
  }

  void MakeFeatures(const Json& specs) {
    std::vector<Input> inputs;
    for (const auto& [name, spec] : specs.items()) {
      const ElementType type = spec.contains("ids") ? ElementType::kInt32 : ElementType::kFloat32;
      inputs.push_back({name, spec["shape"].get<Shape>(), type, 0, spec.value("ids", 0)});
    }
    examples_ = ExamplesOf(inputs);
    examples_.count = kExamples;
    features_.resize(kExamples * examples_.row_bytes);
    examples_.features = features_.data();
    for (const Input& input : examples_.inputs) {
      const std::vector<float> values = Features(input, specs[input.name].value("padded", false));
      const std::vector<int32_t> ids(values.begin(), values.end());
      const auto* bytes =
          input.id_count > 0 ? std::as_bytes(std::span(ids)).data() : std::as_bytes(std::span(values)).data();
      for (int row = 0; row < kExamples; ++row) {
        std::memcpy(&features_[row * examples_.row_bytes + input.offset], bytes + row * input.bytes(), input.bytes());
      }
    }
  }

  Score Run(Pass pass, int first, int count, float* gradients, float* outputs = nullptr) {
    const Batch batch = {
        .examples = std::span(order_).subspan(first, count), .gradient_scale = 1.0F / count, .outputs = outputs};
    Score score(ScoreSize(spec_));
    const auto program =
        NewCpuDevice(1)->Compile(BuildModel(spec_, examples_, count, pass).value().graph, examples_).value();
    EXPECT_OK(program->Run(batch, variables_.data(), gradients, [](int64_t) {}, score));
    return score;
  }

  void ExpectOutputsAndMetrics(const Json& expected) {
    std::vector<float> outputs(kPredicted * outputs_);
    Run(Pass::kPrediction, 0, kPredicted, nullptr, outputs.data());
    ExpectNear({outputs.begin(), outputs.end()}, expected["outputs"], "output");
    std::vector<double> metrics;
    for (const auto& [name, value] : MetricsOf(spec_, Run(Pass::kEvaluation, 0, kExamples, nullptr)))
      metrics.push_back(value);
    ExpectNear(metrics, expected["metrics"], "metric");
  }

  // Returns the batch's loss.
  double Update(int step) {
    std::vector<float> gradients(layout_.size());
    const Score score = Run(Pass::kTraining, step * kBatch % kExamples, kBatch, gradients.data());
    for (int64_t i = 0; i < layout_.size(); ++i)
      variables_[i] -= (i < layout_.trained_size() ? kLearningRate : 1) * gradients[i];
    return score.loss() / score.examples();
  }

  void ExpectShapesAndInitialValues(const Json& expected) const {
    std::vector<float> initial(layout_.size());
    Initialize(layout_, 1, {0, layout_.size()}, initial.data());
    std::map<std::string, Shape> shapes;
    for (int i = 0; i < layout_.variables().size(); ++i) {
      const proto::Variable& variable = layout_.variables()[i];
      shapes[variable.name()].assign(variable.shape().begin(), variable.shape().end());
      if (!expected["initial"].contains(variable.name())) continue;
      const std::span values = std::span(initial).subspan(layout_.range(i).begin, layout_.range(i).size());
      const double mean = std::ranges::fold_left(values, 0.0, std::plus()) / values.size();
      double variance = 0;
      for (const float value : values) variance += std::pow(value - mean, 2) / values.size();
      const auto [keras_mean, deviation] = expected["initial"][variable.name()].get<std::pair<double, double>>();
      EXPECT_NEAR(mean, keras_mean, 0.07 * deviation + 1e-6) << variable.name();
      EXPECT_NEAR(std::sqrt(variance), deviation, 0.05 * deviation + 1e-6) << variable.name();
    }
    EXPECT_EQ(shapes, expected["shapes"].get<decltype(shapes)>());
  }

  void ExpectMoves(const Json& expected) const {
    for (int i = 0; i < layout_.variables().size(); ++i) {
      const proto::Variable& variable = layout_.variables()[i];
      const std::vector<float> start = Weights(variable),
                               direction = Noise(variable.name() + "/direction", start.size());
      double squares = 0, along = 0;
      for (size_t j = 0; j < start.size(); ++j) {
        const double move = double{variables_[layout_.range(i).begin + j]} - start[j];
        squares += move * move, along += move * direction[j];
      }
      const auto [distance, keras_along] = expected[variable.name()].get<std::pair<double, double>>();
      EXPECT_NEAR(std::sqrt(squares), distance, 1e-4 * distance + 1e-6) << variable.name();
      EXPECT_NEAR(along, keras_along, 1e-4 * distance + 1e-6) << variable.name();
    }
  }

  std::string Onnx() const { return ExportOnnx(spec_, examples_, variables_.data()).value(); }

 private:
  proto::Model spec_;
  Examples examples_;
  Layout layout_;
  int outputs_ = 0;
  std::vector<uint8_t> features_;
  std::vector<float> labels_;
  std::vector<float> variables_;
  std::array<uint32_t, kExamples> order_;
};

TEST_P(KerasParity, AgreesForwardAndAfterTenUpdates) {
  const Json expected = ReadJsonFile("tests/parity/layers_expected.json").value().at(GetParam());
  ExpectShapesAndInitialValues(expected);
  ExpectOutputsAndMetrics(expected["before"]);
  std::vector<double> losses(Cases()[GetParam()].value("updates", 10));
  if (losses.empty()) return;
  for (size_t step = 0; step < losses.size(); ++step) losses[step] = Update(step);
  ExpectNear(losses, expected["losses"], "training loss");
  ExpectOutputsAndMetrics(expected["after"]);
  ExpectMoves(expected["moves"]);
}

TEST_P(KerasParity, ExportsTheOnnxFileThatWasCheckedInOnnxruntime) {
  const std::string bytes = Onnx();
  if (const char* folder = std::getenv("TEST_UNDECLARED_OUTPUTS_DIR"))
    WriteTestFile(Path(folder) / (GetParam() + ".onnx"), bytes);
  EXPECT_EQ(crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()),
            ReadJsonFile("tests/parity/layers_onnx.json").value().value(GetParam(), uint32_t{0}))
      << "the export has changed; run tests/parity/layers_onnx.py to check it";
}

std::vector<std::string> CaseNames() {
  std::vector<std::string> names;
  for (const auto& [name, fields] : Cases().items()) names.push_back(name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Layers, KerasParity, testing::ValuesIn(CaseNames()),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace halyard
