#include "nn/model.h"

#include "base/testing.h"
#include "job/job.h"

namespace halyard {
namespace {

absl::StatusOr<Model> Build(const std::string& layers,
                            const std::string& loss = R"("sparse_categorical_crossentropy")") {
  const std::string text =
      absl::StrCat(R"({"data": {"train": {"idx": {"images": "-", "labels": "-"}}}, "optimizer": "sgd",
      "training": {"epochs": 1}, "model": {"layers": [)",
                   layers, R"(], "loss": )", loss, "}}");
  return BuildModel(ParseJob(ParseJson(text).value(), "/").value().model(), Examples::Of({28, 28}), 64,
                    Pass::kTraining);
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

}  // namespace
}  // namespace halyard
