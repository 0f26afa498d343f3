#include "nn/model.h"

#include "base/testing.h"
#include "job/model_spec.h"
#include "nn/metrics.h"
#include "nn/testing/problem.h"
#include "optim/initializer.h"

namespace halyard {
namespace {

constexpr char kSparse[] = R"("sparse_categorical_crossentropy")";

// `loss` may go on with the model's other fields.
absl::StatusOr<Model> Build(const std::string& layers, const std::string& loss = kSparse,
                            const Examples& examples = Examples::Of({28, 28}), Pass pass = Pass::kTraining) {
  ASSIGN_OR_RETURN(const proto::Model spec, ParseModel(absl::StrCat(R"("layers": [)", layers, R"(], "loss": )", loss)));
  return BuildModel(spec, examples, 64, pass);
}

absl::StatusOr<Model> BuildOnTable(const std::string& layers, const std::string& loss = R"("mse")") {
  return Build(layers, loss, ExamplesOf({{"numbers", {5}}, {"ids", {8}, ElementType::kInt32, 0, 110}}));
}

constexpr char kJoined[] = R"({"name": "table", "inputs": ["ids"], "embedding": {"output_dim": 8}},
    {"name": "vectors", "flatten": {}}, {"inputs": ["numbers", "vectors"], "concatenate": {}},)";

std::vector<float> InitialValues(const std::string& initializer, int64_t in, int64_t out) {
  const Layout layout = Build(absl::StrCat(R"({"dense": {"use_bias": false, "units": )", out,
                                           R"(, "kernel_initializer": )", initializer, "}}"),
                              kFromLogits, Examples::Of({in}))
                            .value()
                            .layout;
  std::vector<float> values(layout.size());
  Initialize(layout, 1, {0, layout.size()}, values.data());
  values.resize(in * out);
  return values;
}

constexpr char kConvnet[] =
    R"({"rescaling": {"scale": 0.5}}, {"conv2d": {"filters": 32, "kernel_size": 3, "activation": "relu"}},
    {"conv2d": {"filters": 64, "kernel_size": 3, "activation": "relu"}}, {"max_pooling2d": {}}, {"dropout": {"rate": 0.25}},
    {"flatten": {}}, {"dense": {"units": 128, "activation": "relu"}}, {"dropout": {"rate": 0.5}},
    {"dense": {"units": 10, "activation": "softmax"}})";

TEST(Model, HasKerasVariables) {
  const Layout layout = Build(kConvnet).value().layout;
  EXPECT_EQ(layout.parameter_count(), 1199882);
  const proto::Variable& kernel = layout.variables()[2];
  EXPECT_EQ(kernel.name(), "conv2d_1/kernel");
  EXPECT_EQ(ShapeText(kernel.shape()), "(3, 3, 32, 64)");
  EXPECT_DOUBLE_EQ(kernel.uniform_limit(), std::sqrt(6.0 / (9 * 32 + 9 * 64)));
}

TEST(Model, FusionLeavesNoPassThatCouldBeSaved) {
  const Graph graph = Build(kConvnet).value().graph;
  EXPECT_EQ(std::ranges::count_if(graph.ops, &Op::Is<op::Elementwise>), 0);
  EXPECT_EQ(std::ranges::count_if(graph.ops, &Op::Is<op::Softmax>), 0);
  EXPECT_EQ(std::ranges::count_if(graph.ops, &Op::Is<op::ConvInputGradient>), 1);
  EXPECT_TRUE(std::ranges::find_if(graph.ops, &Op::Is<op::MaxPoolGradient>)->finish.DoesNothing());
}

TEST(Model, SamePaddingPutsTheOddRowAfter) {
  const Graph graph =
      Build(R"({"conv2d": {"filters": 1, "kernel_size": 3, "strides": 2, "padding": "same"}}, {"flatten": {}},
                               {"softmax": {}})")
          .value()
          .graph;
  const Slide slide = std::get<op::Conv>(graph.ops[1].kind).y;
  EXPECT_EQ(std::tuple(slide.out, slide.pad_before, slide.pad_after), std::tuple(14, 0, 1));
}

TEST(Model, WhatDoesNotFitIsNamed) {
  const std::string flat = R"({"flatten": {}}, {"dense": {"units": 10}})";
  EXPECT_REFUSED(Build(R"({"flatten": {}}, {"name": "c", "conv2d": {"filters": 1, "kernel_size": 1}})"),
                 "model.layers.c: needs images of shape (height, width, channels), but its input has shape (784)");
  EXPECT_REFUSED(Build(R"({"max_pooling2d": {"pool_size": 29}})"), "does not fit its input of shape (28, 28)");
  EXPECT_REFUSED(Build(R"({"dense": {"units": 10, "activation": "softmax"}})"), "add a flatten layer");
  EXPECT_REFUSED(Build(R"({"flatten": {}}, {"dense": {"units": 2000000000}})"), "more than 2,147,483,647 values");
  EXPECT_REFUSED(Build(R"({"flatten": {}}, {"softmax": {}})"), "no layer has variables");
  EXPECT_REFUSED(Build(flat), "end the model with a softmax");
  EXPECT_REFUSED(
      Build(flat + R"(, {"softmax": {}})", R"({"type": "sparse_categorical_crossentropy", "from_logits": true})"),
      "remove one");
  EXPECT_REFUSED(Build(flat, R"("mse")"), "10 outputs, but the labels have 1 value each");
}

TEST(Model, ListsItsLayers) {
  const Model model = BuildOnTable(absl::StrCat(kJoined, R"({"name": "tower", "trainable": false, "repeat": {"count": 1,
      "layers": [{"batch_normalization": {}}]}}, {"dense": {"units": 1}})"))
                          .value();
  std::vector<std::string> lines;
  lines.reserve(model.layers.size());
  for (const LayerSummary& layer : model.layers) {
    lines.push_back(absl::StrCat(layer.name, " ", layer.kind, ShapeText(layer.shape), layer.parameters,
                                 layer.trainable ? "" : "*"));
  }
  EXPECT_THAT(lines,
              testing::ElementsAre("table embedding(8, 8)880", "vectors flatten(64)0", "concatenate concatenate(69)0",
                                   "tower/0/batch_normalization batch_normalization(69)276*", "tower repeat(69)0*",
                                   "dense dense(1)70"));
}

TEST(Model, FrozenLayersLieLastAndCostNoBackwardPass) {
  const Model model = Build(R"({"trainable": false, "conv2d": {"filters": 4, "kernel_size": 3}},
      {"trainable": false, "batch_normalization": {}}, {"flatten": {}}, {"dense": {"units": 10}})",
                            kFromLogits)
                          .value();
  for (int i = 0; i < model.layout.variables().size(); ++i) {
    const proto::Variable& variable = model.layout.variables()[i];
    EXPECT_EQ(variable.frozen(), !variable.name().starts_with("dense/")) << variable.name();
    EXPECT_EQ(variable.frozen(), model.layout.range(i).begin >= model.layout.trained_size()) << variable.name();
  }
  // Loading, three layers, the loss and one gradient.
  EXPECT_EQ(model.graph.ops.size(), 6);
  EXPECT_REFUSED(Build(R"({"flatten": {}}, {"trainable": false, "dense": {"units": 10}})", kFromLogits),
                 "nothing to train");
}

TEST(Model, InitializersDrawWhatTheyName) {
  const std::tuple<const char*, double, double> kCases[] = {
      {R"("glorot_normal")", 0, std::sqrt(2.0 / 300)},
      {R"("he_uniform")", 0, 0.1},
      {R"("lecun_normal")", 0, std::sqrt(1.0 / 200)},
      {R"({"type": "constant", "value": 3})", 3, 0},
      {R"({"type": "random_uniform", "minval": 1, "maxval": 2})", 1.5, std::sqrt(1.0 / 12)},
      {R"({"type": "random_normal", "mean": -1})", -1, 0.05},
      {R"({"type": "truncated_normal", "stddev": 1})", 0, 0.8796}};
  for (const auto& [initializer, mean, deviation] : kCases) {
    double sum = 0, squares = 0;
    for (const float value : InitialValues(initializer, 200, 100))
      sum += value - mean, squares += std::pow(value - mean, 2);
    EXPECT_NEAR(sum / 20000, 0, 0.03 * deviation) << initializer;
    EXPECT_NEAR(std::sqrt(squares / 20000), deviation, 0.02 * deviation) << initializer;
  }
  for (const int rows : {40, 90}) {
    const std::vector<float> q = InitialValues(R"({"type": "orthogonal", "gain": 2})", rows, 40);
    for (int pair = 0; pair < 40 * 40; ++pair) {
      double dot = 0;
      for (int row = 0; row < rows; ++row) dot += q[row * 40 + pair / 40] * q[row * 40 + pair % 40];
      ASSERT_NEAR(dot, pair / 40 == pair % 40 ? 4 : 0, 1e-5);
    }
  }
}

TEST(Model, ANameThatLeadsNowhereIsRefused) {
  EXPECT_REFUSED(BuildOnTable(R"({"dense": {"units": 1}})"), "dense: the data has 2 inputs (numbers, ids)");
  EXPECT_REFUSED(BuildOnTable(R"({"inputs": ["nubmers"], "dense": {"units": 1}})"), R"(did you mean "numbers")");
  EXPECT_REFUSED(BuildOnTable(R"({"inputs": ["numbers"], "dense": {"units": 1}})"),
                 R"(no layer reads the data's input "ids")");
  EXPECT_REFUSED(BuildOnTable(R"({"inputs": ["last"], "relu": {}}, {"name": "last", "dense": {"units": 1}})"),
                 R"(model.layers.relu: inputs: "last" does not come before it)");
  EXPECT_REFUSED(
      BuildOnTable(
          R"({"name": "lost", "inputs": ["ids"], "relu": {}}, {"inputs": ["numbers"], "dense": {"units": 1}})"),
      "model.layers.lost: no layer reads its output");
  EXPECT_REFUSED(BuildOnTable(R"({"name": "ids", "inputs": ["ids"], "relu": {}})"), "has this name too");
  EXPECT_REFUSED(BuildOnTable(R"({"inputs": ["ids", "numbers"], "dense": {"units": 1}})"),
                 "takes one input, but names 2");
}

TEST(Model, ALayerThatCannotTakeItsInputsSaysWhy) {
  for (
      const auto& [layers, message] : std::vector<std::pair<const char*, const char*>>{
          {R"({"inputs": ["ids", "numbers"], "add": {}})", "must have one shape, but have (8) and (5)"},
          {R"({"inputs": ["ids"], "concatenate": {}})", "needs two or more"},
          {R"({"inputs": ["ids", "numbers"], "concatenate": {"axis": 0}})", "axis 0 is the batch's"},
          {R"({"inputs": ["ids"], "embedding": {"output_dim": 2}}, {"inputs": ["embedding", "numbers"], "concatenate": {}})",
           "flatten or reshape one"},
          {R"({"inputs": ["ids"], "embedding": {"input_dim": 100, "output_dim": 2}})", "has 110 ids"},
          {R"({"inputs": ["numbers"], "embedding": {"output_dim": 2}})", "needs input_dim"},
          {R"({"inputs": ["ids"], "relu": {}}, {"embedding": {"output_dim": 2}})", "needs ids straight from"},
          {R"({"inputs": ["ids"], "embedding": {"output_dim": 2, "mask_zero": true}}, {"batch_normalization": {}})",
           "would count the padding"},
          {R"({"inputs": ["ids"], "reshape": {"target_shape": [3, -1]}})", "do not fill target_shape (3, -1)"},
          {R"({"inputs": ["ids"], "gru": {"units": 2}})", "needs sequences of shape (steps, features)"},
          {R"({"inputs": ["ids"], "reshape": {"target_shape": [1, 1, 8]}}, {"conv2d": {"filters": 3, "kernel_size": 1, "groups": 2}})",
           "must divide both"},
      }) {
    EXPECT_REFUSED(BuildOnTable(layers), message);
  }
  const std::string huge = R"({"multi_head_attention": {"num_heads": 4096, "key_dim": 65536}})";
  EXPECT_REFUSED(Build(huge), "more than 2,147,483,647 values");
}

TEST(Model, ASettingThatWouldDoNothingIsRefused) {
  const std::string one = absl::StrCat(kJoined, R"({"dense": {"units": 1, "activation": "sigmoid"}})");
  for (const auto& [loss, message] : std::vector<std::pair<const char*, const char*>>{
           {R"({"type": "mse", "label_smoothing": 0.1})", "model.loss.label_smoothing: mse does not take it"},
           {R"({"type": "binary_crossentropy", "from_logits": true})", "ends in a sigmoid"},
           {R"({"type": "binary_crossentropy", "class_weight": {"2": 1}})", "classes are 0 to 1"},
           {R"({"type": "binary_crossentropy", "class_weight": {"yes": 1}})", "is not a class number"},
           {kSparse, "use binary_crossentropy"},
           {R"("mse", "metrics": [{"type": "auc", "k": 2}])", "model.metrics.0.k: auc does not take it"},
           {R"("mse", "metrics": ["top_k_categorical_accuracy"])", "use binary_accuracy"},
       }) {
    EXPECT_REFUSED(BuildOnTable(one, loss), message);
  }
  EXPECT_REFUSED(
      Build(R"({"flatten": {}}, {"dense": {"units": 2}})", absl::StrCat(kFromLogits, R"(, "metrics": ["auc"])")),
      "one sigmoid output");
  EXPECT_REFUSED(Build(R"({"dense": {"units": 2, "kernel_initializer": {"type": "he_normal", "stddev": 1}}})"),
                 "model.layers.dense.dense.kernel_initializer.stddev: he_normal does not take it");
  EXPECT_REFUSED(Build(R"({"dense": {"units": 2, "bias_initializer": "orthogonal"}})"), "only a matrix");
  EXPECT_REFUSED(Build(R"({"dense": {"units": 2, "use_bias": false, "bias_regularizer": {"l2": 1}}})"),
                 "there is no bias");
  EXPECT_REFUSED(Build(R"({"layer_normalization": {}})", R"("mse", "kernel_regularizer": {"l2": 1})"),
                 "applies to no layer");
}

TEST(Metrics, AreNamedAndWorkedOutFromTheirSums) {
  const proto::Model spec = ParseModel(R"("layers": [{"relu": {}}], "loss": "mse",
      "metrics": [{"type": "auc", "num_thresholds": 3}, "rmse", "binary_accuracy", "binary_accuracy"])")
                                .value();
  Score score(ScoreSize(spec));
  // Of the 3 x 5 pairs of a negative and a positive, 8 are in order and 6 tie.
  score.sums = {8, 4, 2, 1, 1, 4, 32, 6, 2};
  ASSERT_EQ(score.sums.size(), ScoreSize(spec));
  using testing::Pair;
  EXPECT_THAT(MetricsOf(spec, score),
              testing::ElementsAre(Pair("loss", 0.5), Pair("auc", 11.0 / 15), Pair("rmse", 2),
                                   Pair("binary_accuracy", 0.75), Pair("binary_accuracy_1", 0.25)));
  EXPECT_TRUE(IsMaximized("val_auc") && IsMaximized("binary_accuracy_1"));
  EXPECT_FALSE(IsMaximized("val_rmse") || IsMaximized("loss"));
}

}  // namespace
}  // namespace halyard
