// Job files, cluster files and overrides.
#include "base/fuzzing.h"
#include "base/testing.h"
#include "job/cluster.h"
#include "job/job.h"
#include "job/json_path.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr char kJob[] = R"({"data": {"train": {"idx": {"images": "a", "labels": "b"}},
  "validation": {"synthetic": {"examples": 4, "shape": [2, 3], "classes": 2}}},
 "model": {"layers": [{"name": "a", "conv2d": {"filters": 2, "kernel_size": 3}}, {"max_pooling2d": {}},
   {"repeat": {"count": 2, "layers": [{"residual": {"layers": [{"dense": {"units": 2}}]}}]}}], "loss": "mse"},
 "optimizer": {"type": "adamw", "clipnorm": 1, "schedule": {"warmup_epochs": 1, "cosine": {}}},
 "training": {"epochs": 3, "early_stopping": {"patience": 1}},
 "tune": {"max_trials": 2, "space": {"optimizer.learning_rate": {"choice": [0.1, 1]}}}})";

bool Accepted(const absl::Status& status) {
  EXPECT_TRUE(status.ok() || (absl::IsInvalidArgument(status) && !status.message().empty())) << status;
  return status.ok();
}

// What is accepted is written back as a file that means the same.
template <typename Parse>
bool RoundTrips(const Json& json, const Parse& parse) {
  const auto parsed = parse(json, "/");
  if (!Accepted(parsed.status())) return false;
  const auto again = parse(ToJson(*parsed), "/elsewhere");
  EXPECT_OK(again);
  if (again.ok()) {
    EXPECT_EQ(ToJson(*again), ToJson(*parsed));
  }
  return true;
}

}  // namespace

std::vector<std::string> FuzzSeeds() {
  return {
      kJob,
      R"({"cluster": {"chief": ["a:1"], "ps": ["[::1]:2"], "worker": ["c:3"]}, "transport": "grpc"})",
      R"({"sparseCluster": {"ps": ["p:1"], "worker": {"2": "c:3"}}, "task": {"type": "worker", "index": "2"}})",
      R"({"cluster": {"master": ["m:1"], "evaluator": ["e:1"]}, "task": {"type": "master"}, "model_dir": "s3://b/x"})",
      "model.layers.a.conv2d.filters=7",
      R"(model.layers.2.repeat.layers.0={"relu": {}})"};
}

bool Fuzz(absl::string_view input) {
  const absl::StatusOr<Json> json = ParseJson(input);
  if (Accepted(json.status())) return RoundTrips(*json, ParseJob) || RoundTrips(*json, ParseCluster);
  const size_t equals = input.find('=');
  if (equals == absl::string_view::npos) return false;
  Json job = ParseJson(kJob).value();
  return Accepted(SetPath(job, input.substr(0, equals), ParseJson(input.substr(equals + 1)).value_or(Json("text")))) &&
         RoundTrips(job, ParseJob);
}

}  // namespace halyard
