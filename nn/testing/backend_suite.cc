#include "nn/testing/backend_suite.h"

#include <cstring>
#include <numeric>
#include <set>

#include "nn/metrics.h"
#include "nn/testing/reference.h"

namespace halyard {
namespace {

constexpr char kHead[] = R"({"flatten": {}}, {"dense": {"units": 5}})";

// Layers on images of one size, wired at random. Those that nothing reads are joined at the end.
std::string RandomGraph(uint64_t seed) {
  const std::string channels = seed % 3 == 0 ? "5" : "16";
  const std::vector<std::string> kinds = {
      R"("conv2d": {"kernel_size": 3, "padding": "same", "use_bias": false, "filters": )" + channels + "}",
      R"("conv2d": {"kernel_size": 1, "activation": "relu", "use_bias": false, "filters": )" + channels + "}",
      R"("dense": {"use_bias": false, "units": )" + channels + "}",
      R"("relu": {})",
      R"("activation": "tanh")",
      R"("dropout": {"rate": 0.3})",
      R"("rescaling": {"scale": 2})",
      R"("rescaling": {"scale": -0.6, "offset": 0.5})",
      R"("batch_normalization": {"center": false, "epsilon": 0.5})",
      R"("max_pooling2d": {"strides": 1, "padding": "same"})",
      R"("average_pooling2d": {"strides": 1, "padding": "same"})",
      R"("add": {})",
      R"("add": {})",
      R"("add": {})"};
  uint64_t draws = 0;
  const auto below = [&](size_t count) { return RandomBits(seed, draws++) % count; };
  std::string layers = absl::StrCat(R"({"name": "x0", )", kinds[below(3)], "},");
  std::set<size_t> unread = {0};
  for (size_t i = 1; i < 10; ++i) {
    const std::string& kind = kinds[below(kinds.size())];
    std::vector<size_t> inputs = {i - 1 - below(std::min<size_t>(i, 2))};
    if (kind == kinds.back()) inputs.push_back(below(i));
    for (const size_t input : inputs) unread.erase(input);
    unread.insert(i);
    absl::StrAppend(&layers, R"({"name": "x)", i, R"(", "inputs": ["x)", absl::StrJoin(inputs, R"(", "x)"),
                    R"("], "trainable": )", below(5) == 0 ? "false," : "true,", kind, "},");
  }
  return absl::StrCat(layers, R"({"inputs": ["x)", absl::StrJoin(unread, R"(", "x)"), R"("], )",
                      unread.size() > 1 ? R"("concatenate": {}},)" : R"("identity": {}},)", kHead);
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

TEST_P(BackendSuite, NarrowConvolutionsOfEveryWidthPassTheGradientCheck) {
  // Images that end in part of a tile, with fewer and with more tiles than go through Winograd's stages at once.
  for (const Shape& input : {Shape{5, 7, 16}, Shape{9, 14, 8}}) {
    ExpectRight(*device_, GetParam(), 3,
                {.input = input,
                 .layers = absl::StrCat(R"(
        {"conv2d": {"filters": 64, "kernel_size": 3, "padding": "same"}},
        {"residual": {"layers": [{"conv2d": {"filters": 64, "kernel_size": 3, "padding": "same"}}]}},
        {"conv2d": {"filters": 32, "kernel_size": 3, "use_bias": false}},)",
                                        kHead),
                 .rows = 4});
  }
}

TEST_P(BackendSuite, ConvolutionsOfManyChannelsPassTheGradientCheck) {
  // Their 135 tiles are more than go through Winograd's stages at once, for an image and for a kernel's gradient.
  ExpectRight(*device_, GetParam(), 3,
              {.input = {9, 10, 2},
               .layers = absl::StrCat(R"({"conv2d": {"filters": 128, "kernel_size": 1}},
        {"conv2d": {"filters": 128, "kernel_size": 3, "padding": "same"}}, {"conv2d": {"filters": 2, "kernel_size": 1}},)",
                                      kHead),
               .rows = 15});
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

TEST_P(BackendSuite, LossesTakeSmoothingAndClassWeightsAndCountEveryMetric) {
  const std::string dense_metrics = R"("metrics": ["accuracy", "mae", {"type": "auc", "num_thresholds": 4}, "rmse",
                                                   {"type": "binary_accuracy", "threshold": 0.3}])";
  for (
      const Case& c : std::vector<Case>{
          {.input = {6},
           .layers = R"({"dense": {"units": 1, "activation": "sigmoid"}})",
           .loss = R"({"type": "binary_crossentropy", "class_weight": {"1": 3}})",
           .rest = dense_metrics},
          {.input = {6},
           .layers = R"({"dense": {"units": 37}})",
           .loss = R"({"type": "binary_crossentropy", "from_logits": true, "label_smoothing": 0.2})",
           .label_width = 37,
           .rest = R"("metrics": ["binary_accuracy", "mse"])"},
          {.input = {6},
           .layers = R"({"dense": {"units": 5, "activation": "softmax"}})",
           .loss =
               R"({"type": "sparse_categorical_crossentropy", "label_smoothing": 0.1, "class_weight": {"0": 0.5, "3": 2}})",
           .rest = R"("metrics": [{"type": "sparse_top_k_categorical_accuracy", "k": 2}, "accuracy"])"},
          {.input = {6},
           .layers = R"({"dense": {"units": 40, "activation": "softmax"}})",
           .loss = R"({"type": "categorical_crossentropy", "label_smoothing": 0.1, "class_weight": {"7": 4}})",
           .label_width = 40,
           .rest = R"("metrics": [{"type": "top_k_categorical_accuracy", "k": 20}, "mae"])"},
          {.input = {6},
           .layers = R"({"dense": {"units": 3}})",
           .loss = R"("mae")",
           .label_width = 3,
           .rest = dense_metrics},
          {.input = {6},
           .layers = R"({"dense": {"units": 35}})",
           .loss = R"({"type": "huber", "delta": 0.5})",
           .label_width = 35},
      }) {
    ExpectRight(*device_, GetParam(), 1, c);
  }
}

TEST_P(BackendSuite, ActivationsPassTheGradientCheck) {
  for (const char* name : {"sigmoid", "tanh", "gelu", "silu", "mish", "elu", "selu", "leaky_relu", "relu6", "softplus",
                           "softsign", "hard_sigmoid", "hard_silu"}) {
    ExpectRight(*device_, GetParam(), 1,
                {{7},
                 absl::StrCat(R"({"dense": {"units": 101}}, {"rescaling": {"scale": 12}}, {"activation": ")", name,
                              R"("}, {"dropout": {"rate": 0.1}}, {"rescaling": {"scale": 0.2}},)", kHead)});
  }
  for (const int filters : {5, 16}) {
    ExpectRight(*device_, GetParam(), 1,
                {{6, 5, 3},
                 absl::StrCat(R"({"conv2d": {"kernel_size": 2, "activation": "sigmoid", "filters": )", filters,
                              R"(}}, {"conv2d": {"filters": 16, "kernel_size": 2}}, {"leaky_relu": {}},)", kHead)});
  }
}

TEST_P(BackendSuite, GroupsPaddingAndReshapingPassTheGradientCheck) {
  for (
      const char* layers : {
          R"({"conv2d": {"filters": 32, "kernel_size": 1}}, {"conv2d": {"filters": 64, "kernel_size": 3, "groups": 2, "padding": "same"}},
              {"conv2d": {"filters": 64, "kernel_size": 3, "groups": 64, "strides": 2}}, {"global_max_pooling2d": {}})",
          R"({"conv2d": {"filters": 6, "kernel_size": 2, "groups": 3}}, {"zero_padding2d": {"padding": [1, 2]}},
              {"conv2d": {"filters": 4, "kernel_size": 3, "groups": 2, "activation": "relu"}}, {"layer_normalization": {}})",
          R"({"conv2d": {"filters": 32, "kernel_size": 1}}, {"reshape": {"target_shape": [8, -1, 16]}}, {"average_pooling2d": {}},
              {"conv2d": {"filters": 16, "kernel_size": 1}}, {"reshape": {"target_shape": [6, 4, 16]}},
              {"conv2d": {"filters": 3, "kernel_size": 2}})",
      }) {
    ExpectRight(*device_, GetParam(), 3, {{8, 6, 3}, absl::StrCat(layers, ",", kHead)});
  }
}

TEST_P(BackendSuite, GraphsOfSeveralInputsPassTheGradientCheck) {
  const std::vector<Input> others = {{"bytes", {3}, ElementType::kUint8},
                                     {"ids", {4}, ElementType::kInt32, 0, 7},
                                     {"counts", {8}, ElementType::kInt32}};
  ExpectRight(*device_, GetParam(), 1,
              {.input = {5},
               .layers = R"(
      {"name": "table", "inputs": ["ids"], "embedding": {"output_dim": 35, "embeddings_initializer": "he_normal"}},
      {"name": "vectors", "flatten": {}},
      {"inputs": ["bytes", "counts"], "concatenate": {}}, {"name": "scaled", "rescaling": {"scale": 0.004}},
      {"name": "all", "inputs": ["input", "vectors", "scaled", "input"], "concatenate": {}},
      {"name": "a", "dense": {"units": 9, "activation": "relu"}},
      {"name": "b", "inputs": ["all"], "dense": {"units": 9}}, {"name": "c", "layer_normalization": {"center": false}},
      {"inputs": ["a", "c", "b", "a"], "add": {}},
      {"repeat": {"count": 2, "layers": [{"name": "x", "identity": {}}, {"name": "y", "dense": {"units": 3, "activation": "tanh"}},
                                         {"inputs": ["x", "y", "a"], "concatenate": {}}]}},
      {"dense": {"units": 5}})",
               .others = others});
}

TEST_P(BackendSuite, InteractionsPassTheGradientCheck) {
  ExpectRight(*device_, GetParam(), 1,
              {.input = {5},
               .layers = R"(
      {"name": "bottom", "inputs": ["input"], "dense": {"units": 35}},
      {"name": "fields", "inputs": ["ids"], "embedding": {"output_dim": 35}},
      {"name": "pairs", "inputs": ["bottom", "fields"], "dot_interaction": {}},
      {"name": "sum", "inputs": ["fields"], "factorization_machine": {}},
      {"inputs": ["pairs", "sum"], "concatenate": {}}, {"dense": {"units": 5}})",
               .others = {{"ids", {4}, ElementType::kInt32, 0, 7}}});
}

// For the fusion of element-wise ops and the choice of formats, which depend on a value's other readers.
TEST_P(BackendSuite, RandomGraphsPassTheGradientCheck) {
  for (uint64_t seed = 0; seed < 40; ++seed) ExpectRight(*device_, GetParam(), 3, {{4, 5, 3}, RandomGraph(seed)});
}

TEST_P(BackendSuite, MaskedSequencesPassTheGradientCheck) {
  const std::string words =
      R"({"embedding": {"output_dim": 6, "mask_zero": true, "embeddings_initializer": "he_normal"}},)";
  for (
      const char* layers : {
          R"({"lstm": {"units": 32}})",
          R"({"gru": {"units": 35}})",
          R"({"gru": {"units": 7, "return_sequences": true, "use_bias": false}}, {"dropout": {"rate": 0.2}},
              {"lstm": {"units": 19, "return_sequences": true, "use_bias": false}})",
          R"({"dense": {"units": 40}}, {"layer_normalization": {}}, {"global_average_pooling1d": {}})",
          R"({"dense": {"units": 40}}, {"global_max_pooling1d": {}})",
          R"({"residual": {"layers": [{"multi_head_attention": {"num_heads": 2, "key_dim": 3, "use_causal_mask": true}}]}})",
          R"({"multi_head_attention": {"num_heads": 3, "key_dim": 4, "value_dim": 5, "output_shape": 7, "dropout": 0.2}})",
      }) {
    for (const ElementType type : {ElementType::kInt32, ElementType::kUint8}) {
      ExpectRight(*device_, GetParam(), 1,
                  {.layers = absl::StrCat(words, layers, ",", kHead),
                   .others = {{"padded", {type == ElementType::kInt32 ? 5 : 1 + 2 * 17}, type, 0, 20}}});
    }
  }
  ExpectRight(*device_, GetParam(), 1,
              {.input = {3, 4},
               .layers = R"(
      {"inputs": ["padded"], "dense": {"units": 4, "use_bias": false}}, {"name": "value", "masking": {}},
      {"name": "key", "inputs": ["padded_keys"], "masking": {}},
      {"name": "seen", "inputs": ["input", "value", "key"], "multi_head_attention": {"num_heads": 2, "key_dim": 3}},
      {"name": "either", "inputs": ["value", "key"], "add": {}},
      {"inputs": ["either", "seen"], "concatenate": {"axis": 1}}, {"gru": {"units": 5}})",
               .others = {{"padded", {5, 2}}, {"padded_keys", {5, 4}}}});
}

TEST_P(BackendSuite, RegularizersAndFrozenLayersPassTheGradientCheck) {
  const std::string l2 = R"("kernel_regularizer": {"l2": 0.02})";
  ExpectRight(*device_, GetParam(), 3,
              {.input = {8, 6, 3},
               .layers = absl::StrCat(R"(
      {"trainable": false, "conv2d": {"filters": 8, "kernel_size": 1}}, {"conv2d": {"filters": 16, "kernel_size": 2}},
      {"trainable": false, "residual": {"layers": [
          {"conv2d": {"filters": 16, "kernel_size": 3, "padding": "same"}}, {"batch_normalization": {}},
          {"trainable": true, "dense": {"units": 16, "bias_regularizer": {"l1": 0.1}}}, {"layer_normalization": {}}]}},
      {"batch_normalization": {}}, {"reshape": {"target_shape": [5, -1]}},
      {"gru": {"units": 9, "recurrent_regularizer": {"l1": 0.001, "l2": 0.1}, "bias_regularizer": {"l2": 1}}},)",
                                      kHead),
               .rest = l2});
  // In tiles, the penalty counts once.
  ExpectRight(*device_, GetParam(), 10,
              {.input = {41, 41},
               .layers = absl::StrCat(
                   R"({"conv2d": {"filters": 40, "kernel_size": 2}}, {"average_pooling2d": {"pool_size": 8}},)", kHead),
               .rows = 23,
               .rest = R"("kernel_regularizer": {"l2": 1})"});
}

TEST_P(BackendSuite, PredictionWritesTheBatchsOutputsAndReadsNoLabels) {
  Problem problem({{6, 5, 3},
                   R"({"conv2d": {"filters": 16, "kernel_size": 2}}, {"batch_normalization": {}},
      {"dropout": {"rate": 0.5}}, {"flatten": {}}, {"dense": {"units": 5, "activation": "softmax"}})",
                   R"("sparse_categorical_crossentropy")"});
  problem.examples.labels = nullptr;
  Batch batch = problem.Rows(1, 4);
  std::vector<float> found(6 * 5, -1), expected = found;
  batch.outputs = expected.data();
  ReferenceScore(problem.Build(Pass::kPrediction, false).graph, problem.examples, batch,
                 std::vector<double>(problem.variables.begin(), problem.variables.end()));
  batch.outputs = found.data();
  Score score;
  const auto program = device_->Compile(problem.Build(Pass::kPrediction).graph, problem.examples).value();
  ASSERT_OK(program->Run(batch, problem.variables.data(), nullptr, [](int64_t) {}, score));
  EXPECT_NEAR(std::accumulate(found.begin(), found.begin() + 4 * 5, 0.0), 4, 4 * GetParam().tolerance);
  EXPECT_THAT(found, testing::Pointwise(testing::FloatNear(GetParam().tolerance), expected));
}

TEST_P(BackendSuite, AnIdOrLabelOutOfRangeIsNamed) {
  const auto run = [&](const std::string& loss, int units, float id, float label) {
    Problem problem({.layers = absl::StrCat(
                         R"({"embedding": {"output_dim": 3}}, {"flatten": {}}, {"dense": {"units": )", units, "}}"),
                     .loss = loss,
                     .others = {{"ids", {1}, ElementType::kFloat32, 0, 9}}});
    const Batch batch = problem.Rows(0, 6);
    std::memcpy(&problem.features[batch.examples[2] * sizeof id], &id, sizeof id);
    problem.labels[batch.examples[3]] = label;
    std::vector<float> gradients(problem.variables.size());
    Score score(ScoreSize(problem.spec));
    return device_->Compile(problem.Build(Pass::kTraining).graph, problem.examples)
        .value()
        ->Run(batch, problem.variables.data(), gradients.data(), [](int64_t) {}, score);
  };
  EXPECT_OK(run(kFromLogits, 5, 8, 4));
  for (const float id : {9.0F, -1.0F, 2.5F, 3e9F, NAN}) {
    EXPECT_REFUSED(run(kFromLogits, 5, id, 0), "has input_dim 9, so ids must be whole numbers from 0 to 8");
  }
  EXPECT_REFUSED(run(kFromLogits, 5, 0, 5), "the label 5, but the model has 5 outputs");
  EXPECT_REFUSED(run(R"({"type": "binary_crossentropy", "from_logits": true})", 1, 0, -1), "the label -1, but");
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
           R"({"conv2d": {"filters": 4, "kernel_size": 2}}, {"batch_normalization": {}}, {"dense": {"units": 3}},
              {"reshape": {"target_shape": [4, -1]}}, {"gru": {"units": 50, "return_sequences": true, "bias_regularizer": {"l2": 1}}},
              {"layer_normalization": {}}, {"multi_head_attention": {"num_heads": 2, "key_dim": 3}},)",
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
