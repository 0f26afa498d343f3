// Needs 16 GiB of memory and 10 GiB of disk, so it runs only when named.
#include "tests/harness.h"

namespace halyard {
namespace {

using Huge = EndToEnd;

TEST_F(Huge, AVariableOverTwoGibibytesTrainsResumesAndExportsOnAnyTransport) {
  const auto settings = [](const std::string& cluster, int steps) {
    return Words{cluster,
                 absl::StrCat("training.max_steps=", steps),
                 "optimizer=sgd",
                 "training.batch_size=2",
                 "checkpoint.keep=1",
                 R"(data={"train": {"synthetic": {"examples": 4, "shape": [23200], "classes": 4}}})",
                 R"(model.layers=[{"name": "wide", "dense": {"units": 23200, "activation": "softmax"}}])"};
  };
  Train("parts", settings(LocalCluster(1, 1, {{"transport", "grpc"}}), 1));
  Train("parts", settings(LocalCluster(3, 1, {{"transport", "grpc"}}), 2));
  Train("whole", settings(LocalCluster(1, 1), 2));
  EXPECT_TRUE(Identical("whole", "parts"));
  ASSERT_EQ(Halyard({"ckpt", "export", "whole", "--out=wide.safetensors"}).status, 0);
  EXPECT_GT(std::filesystem::file_size(folder_ / "wide.safetensors"), int64_t{1} << 31);
}

}  // namespace
}  // namespace halyard
