// Models of many kinds of layer, through the real programs.
#include <onnx/onnx_pb.h>

#include "nn/backend/cpu/cpu_device.h"
#include "tests/harness.h"

namespace halyard {
namespace {

// The images' pixels serve as ids too.
constexpr char kLayers[] = R"(model.layers=[
    {"embedding": {"input_dim": 256, "output_dim": 16, "embeddings_regularizer": {"l2": 1e-4}}},
    {"conv2d": {"filters": 16, "kernel_size": 3, "activation": "gelu"}}, {"batch_normalization": {"momentum": 0.5}},
    {"name": "texture", "global_max_pooling2d": {}},
    {"inputs": ["input"], "rescaling": {"scale": 0.02, "offset": -2}}, {"masking": {}},
    {"residual": {"layers": [{"layer_normalization": {}}, {"multi_head_attention": {"num_heads": 2, "key_dim": 4, "dropout": 0.1}}]}},
    {"gru": {"units": 16}}, {"inputs": ["texture", "gru"], "concatenate": {}}, {"dense": {"units": 4, "activation": "softmax"}}])";

class Models : public EndToEnd {
 protected:
  void ExpectTheSameBitsOnAnyTopology(const std::string& precision) {
    const auto train = [&](const std::string& name, int ps, int workers) {
      return Train(name, {LocalCluster(ps, workers), kLayers, "training.slots=3", "optimizer.learning_rate=0.01",
                          "training.precision=" + precision});
    };
    const Json alone = train("alone", 1, 1);
    EXPECT_GT(alone["metrics"]["val_accuracy"], 0.9);
    EXPECT_EQ(train("spread", 2, 3)["metrics"], alone["metrics"]);
    EXPECT_TRUE(Identical("alone", "spread"));
  }
};

TEST_F(Models, AGraphLearnsToTheSameBitsOnAnyTopology) { ExpectTheSameBitsOnAnyTopology("float32"); }

TEST_F(Models, SoItDoesInMixedPrecision) {
  if (!CpuHasBfloat16()) GTEST_SKIP() << "this processor lacks bfloat16";
  ExpectTheSameBitsOnAnyTopology("bfloat16");
}

TEST_F(Models, MixedPrecisionIsRefusedWhereTheProcessorLacksIt) {
  const auto run = Start("halyard", Job("out", {"training.precision=bfloat16"}), {"DNNL_MAX_CPU_ISA=AVX2"});
  EXPECT_EQ(run->Wait(), 2);
  EXPECT_THAT(run->Output(), testing::HasSubstr("lacks the AVX-512 BF16 instructions"));
}

TEST_F(Models, AnIdBeyondTheTableEndsTheRunAndIsNamed) {
  const Finished run = Halyard(Job("out", {kLayers, "model.layers.embedding.embedding.input_dim=100"}));
  EXPECT_EQ(run.status, 2);
  EXPECT_THAT(run.output, testing::HasSubstr("ids must be whole numbers from 0 to 99"));
}

TEST_F(Models, ACheckpointExportsAsOnnx) {
  Train("out", {"training.max_steps=3"});
  ASSERT_EQ(Halyard({"ckpt", "export", "out", "--out=model.onnx"}).status, 0);
  ASSERT_EQ(Halyard({"ckpt", "export", "out", "--out=model.safetensors"}).status, 0);
  onnx::ModelProto model;
  ASSERT_TRUE(model.ParseFromString(ReadTestFile(folder_ / "model.onnx")));
  EXPECT_EQ(model.graph().input(0).type().tensor_type().elem_type(), onnx::TensorProto::UINT8);
  EXPECT_EQ(model.graph().output(0).name(), "probabilities");
  const auto& constants = model.graph().initializer();
  const auto kernel = std::ranges::find(constants, "output/kernel", &onnx::TensorProto::name);
  ASSERT_NE(kernel, constants.end());
  EXPECT_TRUE(ReadTestFile(folder_ / "model.safetensors").contains(kernel->raw_data()));
}

// A map's entries lie in another order in each process.
TEST_F(Models, EveryWorkerTakesAModelWithSeveralClassWeights) {
  EXPECT_GT(
      Train(
          "out",
          {LocalCluster(1, 3),
           R"(model.loss={"type": "sparse_categorical_crossentropy", "class_weight": {"0": 2, "1": 1, "2": 0.5, "3": 3}})"})
          ["steps"],
      0);
}

}  // namespace
}  // namespace halyard
