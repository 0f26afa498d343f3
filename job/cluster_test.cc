#include "job/cluster.h"

#include "absl/strings/str_join.h"
#include "base/testing.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

absl::StatusOr<proto::Cluster> Cluster(absl::string_view text) {
  return ParseCluster(ParseJson(text).value(), "/here");
}

TEST(Cluster, TfConfigIsAClusterFile) {
  const proto::Cluster cluster = Cluster(R"({"cluster": {"chief": ["a:1"], "ps": ["[::1]:2"], "worker": ["a:3"]},
      "task": {"type": "ps", "index": 0}, "environment": "cloud", "job_file": "job.json"})")
                                     .value();
  EXPECT_EQ(cluster.job_file(), "/here/job.json");
  EXPECT_TRUE(AddressOf(cluster, {Role::kPs, 0}).value().IsLoopback());
  EXPECT_REFUSED(AddressOf(cluster, {Role::kWorker, 1}), "no worker 1; it has 1 worker");
}

TEST(Cluster, MistakesAreNamed) {
  EXPECT_REFUSED(Cluster(R"({"cluster": {"chief": ["a:1"], "workers": ["a:2"]}})"), "did you mean \"worker\"?");
  EXPECT_REFUSED(Cluster(R"({"cluster": {"chief": ["a:1"], "worker": []}})"), "cluster.worker is missing");
  EXPECT_REFUSED(Cluster(R"({"cluster": {"chief": ["a"], "worker": ["a:2"]}})"), "\"a\" is not host:port");
  EXPECT_REFUSED(Cluster(R"({"cluster": {"chief": ["a:1"], "worker": ["a:1"]}})"), "also the address of the chief");
  EXPECT_REFUSED(Cluster(R"({"cluster": {"chief": ["a:0"], "worker": ["a:0"]}})"), "port 0 needs");
}

// Each member at its address, with a star for the worker in the chief's process, and then this process's role.
std::string Read(absl::string_view tf_config) {
  const absl::StatusOr<proto::Cluster> cluster = ParseTfConfig(tf_config, "/here");
  if (!cluster.ok()) return std::string(cluster.status().message());
  std::vector<std::string> parts;
  if (const absl::StatusOr<Address> chief = AddressOf(*cluster, {Role::kChief, 0}); chief.ok()) {
    parts.push_back("chief " + chief->Text());
  }
  for (const Member& member : HostsOf(*cluster)) {
    parts.push_back(
        absl::StrCat(member.Name(), Leads(*cluster, member) ? "* " : " ", AddressOf(*cluster, member)->Text()));
  }
  if (cluster->dynamic()) parts.emplace_back("dynamic");
  if (cluster->has_task()) parts.push_back(absl::StrCat("I am ", cluster->task().type(), " ", cluster->task().index()));
  EXPECT_EQ(ToJson(ParseTfConfig(JsonText(ToJson(*cluster)), "/").value()), ToJson(*cluster));
  return absl::StrJoin(parts, ", ");
}

TEST(TfConfig, WhoeverLeadsAlsoTrainsUnlessItIsAChiefWithWorkers) {
  EXPECT_EQ(Read(R"({"cluster": {"master": ["m:1"], "ps": ["p:1"], "worker": ["w:1"]}, "task": {"type": "master"}})"),
            "chief m:1, ps 0 p:1, worker 0 w:1, worker 1* m:1, I am chief 0");
  EXPECT_EQ(Read(R"({"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": "1"}})"),
            "chief a:1, worker 0* a:1, worker 1 b:1, I am worker 1");
  EXPECT_EQ(
      Read(R"({"cluster": {"Chief": ["c:1"], "PS": ["p:1"], "worker": null}, "task": {"type": "PS", "index": 0}})"),
      "chief c:1, ps 0 p:1, worker 0* c:1, I am ps 0");
  EXPECT_EQ(Read(R"({"cluster": {"chief": ["c:1"], "worker": ["w:1"], "evaluator": ["e:1"]}})"),
            "chief c:1, worker 0 w:1, evaluator 0 e:1");
}

TEST(TfConfig, AJobMayBeAMapOfIndices) {
  EXPECT_EQ(Read(R"({"cluster": {"chief": {"0": "c:1"}, "ps": {"1": "q:1", "0": "p:1"}, "worker": ["w:1"]}})"),
            "chief c:1, ps 0 p:1, ps 1 q:1, worker 0 w:1");
  EXPECT_EQ(Read(R"({"cluster": {"chief": ["c:1"], "worker": {"0": "a:1", "7": "b:1"}}})"),
            "chief c:1, worker 0 a:1, worker 7 b:1, dynamic");
}

TEST(TfConfig, KubeflowsDynamicWorkersEachSeeAPart) {
  EXPECT_EQ(
      Read(R"({"sparseCluster": {"worker": {"0": "a:1"}, "ps": ["p:1"]}, "task": {"type": "worker", "index": 0}})"),
      "chief a:1, ps 0 p:1, worker 0* a:1, dynamic, I am worker 0");
  EXPECT_EQ(Read(R"({"sparseCluster": {"worker": {"2": "c:1"}, "ps": null}, "task": {"type": "worker", "index": 2}})"),
            "worker 2 c:1, dynamic, I am worker 2");
  EXPECT_EQ(Read(R"({"sparseCluster": {"worker": {}, "ps": ["q:1"]}, "task": {"type": "ps", "index": 1}})"),
            "ps 1 q:1, dynamic, I am ps 1");
}

TEST(TfConfig, MayHaveALaunchersKeysAndNoCluster) {
  EXPECT_EQ(Read("{}"), "");
  EXPECT_EQ(Read(R"({"cluster": {}, "task": {"type": "", "index": 0}, "environment": "local"})"), "");
  constexpr char kCloud[] = R"({"cluster": {"master": ["m:1"]}, "environment": "cloud", "job": {"args": []},
      "task": {"type": "master", "index": 0, "trial": "3", "cloud": "x"}, "model_dir": "gs://bucket/run/", "novel": 1})";
  EXPECT_EQ(Read(kCloud), "chief m:1, worker 0* m:1, I am chief 0");
  EXPECT_EQ(ParseTfConfig(kCloud, "/here")->model_dir(), "gs://bucket/run");
}

TEST(TfConfig, MistakesAreNamed) {
  for (const auto& [text, message] :
       {std::pair{R"({"cluster": {"chief": ["a:1"], "master": ["b:1"]}})", "both a chief and a master"},
        {R"({"cluster": {"ps": ["a:1"]}, "task": {"type": "ps"}})", "cluster.worker is missing"},
        {R"({"cluster": {"worker": {"first": "a:1"}}})", "\"first\" is not an index"},
        {R"({"cluster": {"worker": {"99999999": "a:1"}}})", "is not an index from 0 to 4095"},
        {R"({"cluster": {"worker": {"1": "a:1", "01": "b:1"}}})", "index 1 is given twice"},
        {R"({"cluster": {"worker": "a:1"}})", "expected a list of addresses"},
        {R"({"cluster": {"chief": ["a:1"], "worker": [""]}})", "is not host:port"},
        {R"({"cluster": {"worker": ["a:1"]}, "task": {"type": "worker", "index": "one"}})", "task.index"}}) {
    EXPECT_REFUSED(ParseTfConfig(text, "/"), message);
  }
}

}  // namespace
}  // namespace halyard
