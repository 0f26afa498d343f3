#include "tools/launch/manifests.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"

namespace halyard {
namespace {

constexpr int kPort = 2222;
constexpr char kFilesFolder[] = "/etc/halyard/job";
constexpr char kCredentialFolder[] = "/etc/halyard/credential";
// Each pod fails when its chief does.
constexpr int kRestartsPerPod = 6;
// For the checkpoint that follows a SIGTERM.
constexpr int kGraceSeconds = 120;
constexpr int kBadInputStatus = 2;

Json Labels(const Deployment& deployment) {
  return {{"app.kubernetes.io/name", "halyard"}, {"app.kubernetes.io/instance", deployment.name}};
}

Json Object(const Deployment& deployment, const char* version, const char* kind, const std::string& suffix = "") {
  Json metadata = {{"name", deployment.name + suffix}};
  if (deployment.space) metadata["namespace"] = *deployment.space;
  metadata["labels"] = Labels(deployment);
  return {{"apiVersion", version}, {"kind", kind}, {"metadata", metadata}};
}

// In ASCII, so that it is shown as a block of text.
std::string FileText(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

std::vector<Json> Files(const Deployment& deployment, const Json& cluster) {
  Json secret = Object(deployment, "v1", "Secret", "-credential");
  secret["type"] = "Opaque";
  secret["data"]["credential.pem"] = absl::Base64Escape(deployment.credential_pem);
  Json files = Object(deployment, "v1", "ConfigMap");
  files["data"]["job.json"] = FileText(deployment.job);
  if (!cluster.is_null()) files["data"]["cluster.json"] = FileText(cluster);
  return {secret, files};
}

Json Container(const Deployment& deployment, const char* name, const char* port_name, int gpus) {
  // Kubernetes would expand $(NAME) in an argument.
  const std::string job_folder = absl::StrReplaceAll(deployment.job_folder, {{"$", "$$"}});
  Json container = {{"name", name},
                    {"image", deployment.image},
                    {"command", Json::array({"halyard", "run"})},
                    {"args", Json::array({absl::StrCat("--job=", kFilesFolder, "/job.json"), "--job_dir=" + job_folder,
                                          absl::StrCat("--credential=", kCredentialFolder, "/credential.pem")})}};
  container["ports"].push_back({{"name", port_name}, {"containerPort", kPort}});
  if (deployment.secret) container["envFrom"][0]["secretRef"]["name"] = *deployment.secret;
  if (!deployment.requests.empty()) container["resources"]["requests"] = deployment.requests;
  // Halyard sizes its threads and buffers by a container's limits.
  if (!deployment.requests.empty()) container["resources"]["limits"] = deployment.requests;
  if (gpus > 0) container["resources"]["limits"]["nvidia.com/gpu"] = absl::StrCat(gpus);
  Json& mounts = container["volumeMounts"];
  mounts.push_back({{"name", "job"}, {"mountPath", kFilesFolder}, {"readOnly", true}});
  mounts.push_back({{"name", "credential"}, {"mountPath", kCredentialFolder}, {"readOnly", true}});
  if (deployment.volume) mounts.push_back({{"name", "storage"}, {"mountPath", deployment.volume->path}});
  return container;
}

Json Pod(const Deployment& deployment, const Json& container) {
  Json pod;
  pod["metadata"]["labels"] = Labels(deployment);
  Json& spec = pod["spec"];
  spec["terminationGracePeriodSeconds"] = kGraceSeconds;
  spec["containers"].push_back(container);
  Json& volumes = spec["volumes"];
  volumes.push_back({{"name", "job"}, {"configMap", {{"name", deployment.name}}}});
  volumes.push_back(
      {{"name", "credential"}, {"secret", {{"secretName", deployment.name + "-credential"}, {"defaultMode", 0400}}}});
  if (deployment.volume) {
    volumes.push_back({{"name", "storage"}, {"persistentVolumeClaim", {{"claimName", deployment.volume->claim}}}});
  }
  return pod;
}

}  // namespace

std::vector<Json> IndexedJobManifests(const Deployment& deployment) {
  int pods = 0;
  Json cluster;
  const auto add = [&](const char* role, int count) {
    for (int i = 0; i < count; ++i) {
      cluster["cluster"][role].push_back(absl::StrCat(deployment.name, "-", pods++, ".", deployment.name, ":", kPort));
    }
  };
  // All of a Job's pods are alike, so a chief that did not train would hold GPUs for nothing.
  const bool chief_trains = deployment.gpus > 0;
  add(chief_trains ? "master" : "chief", 1);
  add("ps", deployment.ps);
  add("worker", deployment.workers - chief_trains);
  add("evaluator", deployment.evaluator);
  std::vector<Json> objects = Files(deployment, cluster);

  Json& service = objects.emplace_back(Object(deployment, "v1", "Service"));
  service["spec"] = {{"clusterIP", "None"}, {"publishNotReadyAddresses", true}, {"selector", Labels(deployment)}};
  service["spec"]["ports"].push_back({{"name", "halyard"}, {"port", kPort}});

  Json container = Container(deployment, "halyard", "halyard", deployment.gpus);
  container["args"].push_back(absl::StrCat("--cluster=", kFilesFolder, "/cluster.json"));
  container["args"].push_back("--rank=$(HALYARD_RANK)");
  container["env"][0]["name"] = "HALYARD_RANK";
  container["env"][0]["valueFrom"]["fieldRef"]["fieldPath"] =
      "metadata.annotations['batch.kubernetes.io/job-completion-index']";
  Json pod = Pod(deployment, container);
  pod["spec"]["subdomain"] = deployment.name;
  pod["spec"]["restartPolicy"] = "Never";

  Json spec = {{"completionMode", "Indexed"},
               {"completions", pods},
               {"parallelism", pods},
               {"backoffLimit", kRestartsPerPod * pods}};
  spec["successPolicy"]["rules"][0]["succeededIndexes"] = "0";
  Json& rules = spec["podFailurePolicy"]["rules"];
  rules[0]["action"] = "Ignore";
  rules[0]["onPodConditions"][0] = {{"type", "DisruptionTarget"}, {"status", "True"}};
  rules[1]["action"] = "FailJob";
  rules[1]["onExitCodes"] = {{"operator", "In"}, {"values", Json::array({kBadInputStatus})}};
  spec["template"] = pod;
  objects.emplace_back(Object(deployment, "batch/v1", "Job"))["spec"] = spec;
  return objects;
}

std::vector<Json> TfJobManifests(const Deployment& deployment) {
  Json spec;
  spec["runPolicy"] = {
      {"cleanPodPolicy", "Running"},
      {"backoffLimit", kRestartsPerPod * (1 + deployment.ps + deployment.workers + deployment.evaluator)}};
  const auto add = [&](const char* role, int count, int gpus) {
    if (count == 0) return;
    // The operator finds the container and its port by these names.
    spec["tfReplicaSpecs"][role] = {
        {"replicas", count},
        {"restartPolicy", "OnFailure"},
        {"template", Pod(deployment, Container(deployment, "tensorflow", "tfjob-port", gpus))}};
  };
  add("Chief", 1, 0);
  add("PS", deployment.ps, 0);
  add("Worker", deployment.workers, deployment.gpus);
  add("Evaluator", deployment.evaluator, std::min(deployment.gpus, 1));
  std::vector<Json> objects = Files(deployment, nullptr);
  objects.emplace_back(Object(deployment, "kubeflow.org/v1", "TFJob"))["spec"] = spec;
  return objects;
}

}  // namespace halyard
