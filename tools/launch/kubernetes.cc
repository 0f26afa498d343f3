#include "tools/launch/kubernetes.h"

#include <cmath>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/console.h"
#include "base/remote_name.h"
#include "chief/conduct.h"
#include "chief/sizing.h"
#include "host/kept_process.h"
#include "job/json_path.h"
#include "job/proto_json.h"
#include "job/tf_config.h"
#include "storage/remote/remote.h"
#include "tools/launch/manifests.h"
#include "tools/launch/yaml.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard launch kubernetes --job=FILE --image=IMAGE --job_dir=DIR [path=value ...]

Prints the manifests that run a job. They hold the cluster's credential, so keep them private.

  --image=IMAGE        one with halyard on its PATH, such as the Dockerfile builds
  --job_dir=DIR        in remote storage, such as s3://bucket/run, or on the volume
  --kind=job|tfjob     an indexed Job with a headless Service (the default), or a Kubeflow TFJob
  --ps=N, --workers=N  default: what the job's topology needs, or else 1 and 2
  --evaluator          adds one
  --gpus=N             for each worker; default: topology.gpus_per_worker
  --cpus=N, --memory=SIZE   for each pod, such as 4 and 8Gi
  --volume=CLAIM:PATH  mounts a PersistentVolumeClaim in every pod
  --secret=NAME        sets environment variables from a Secret, such as the storage's keys
  --name=NAME, --namespace=NAME   default: the job's name, and kubectl's namespace
  --credential=FILE    default: a new one

example: halyard launch kubernetes --job=job.json --image=example.com/halyard --job_dir=s3://runs/1 | kubectl apply -f -)";

// A host's name may have 63 characters, and Kubeflow adds up to "-evaluator-4095".
constexpr size_t kLongestName = 48;
constexpr size_t kLongestValue = 253;
// A ConfigMap holds 1 MiB, but `kubectl apply` also copies it into an annotation, which holds 256 KiB.
constexpr size_t kMostJobBytes = 200 << 10;
constexpr char kObjectName[] = "[a-z0-9]([-a-z0-9.]*[a-z0-9])?";

absl::Status CheckForm(const std::string& flag, const std::string& text, const char* pattern, const char* wanted) {
  if (text.size() <= kLongestValue && std::regex_match(text, std::regex(pattern))) return absl::OkStatus();
  return BadInput("--", flag, ": expected ", wanted, ", found \"", text, "\"");
}

absl::StatusOr<std::optional<std::string>> Checked(const Arguments& arguments, const std::string& flag,
                                                   const char* pattern, const char* wanted) {
  if (arguments.Has(flag)) RETURN_IF_ERROR(CheckForm(flag, *arguments.Text(flag), pattern, wanted));
  return arguments.Text(flag);
}

absl::StatusOr<int> CountFrom(const Arguments& arguments, const std::string& flag, int least, int otherwise) {
  ASSIGN_OR_RETURN(const std::optional<int> given, arguments.Number(flag));
  if (given && (*given < least || *given > kMostWorkers)) {
    return BadInput("--", flag, " must be from ", least, " to ", kMostWorkers);
  }
  return given.value_or(otherwise);
}

std::string NameFor(const proto::Job& job) {
  std::string name = absl::AsciiStrToLower(job.name());
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '-');
  name = absl::StrJoin(absl::StrSplit(name, '-', absl::SkipEmpty()), "-");
  if (!absl::ascii_isalpha(name[0])) name = "job-" + name;
  name.resize(std::min(name.size(), kLongestName));
  return name.ends_with('-') ? name.substr(0, name.size() - 1) : name;
}

absl::Status ReadNames(const Arguments& arguments, const proto::Job& job, Deployment& deployment) {
  ASSIGN_OR_RETURN(const auto name, Checked(arguments, "name", "[a-z]([-a-z0-9]{0,46}[a-z0-9])?",
                                            "up to 48 lower-case letters, digits and dashes, starting with a letter"));
  deployment.name = name.value_or(NameFor(job));
  ASSIGN_OR_RETURN(deployment.space,
                   Checked(arguments, "namespace", "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "a namespace's name"));
  ASSIGN_OR_RETURN(deployment.secret, Checked(arguments, "secret", kObjectName, "a Secret's name"));
  ASSIGN_OR_RETURN(const auto image, Checked(arguments, "image", "[A-Za-z0-9][-A-Za-z0-9._/:@]*", "an image's name"));
  if (!image) return BadInput("give --image=IMAGE; the Dockerfile in Halyard's source builds one");
  deployment.image = *image;
  return absl::OkStatus();
}

absl::Status ReadSizes(const Arguments& arguments, const proto::Job& job, Deployment& deployment) {
  constexpr int kDefaultWorkers = 2;
  ASSIGN_OR_RETURN(deployment.gpus, CountFrom(arguments, "gpus", 0, std::ceil(job.topology().gpus_per_worker())));
  if (deployment.gpus < job.topology().gpus_per_worker())
    return BadInput("--gpus is less than topology.gpus_per_worker");
  const proto::Cluster suited = ClusterFor(job, kDefaultWorkers);
  const bool sized = job.topology().has_workers() || job.has_tune();
  ASSIGN_OR_RETURN(deployment.workers,
                   CountFrom(arguments, "workers", 1, sized ? CountOf(suited, Role::kWorker) : kDefaultWorkers));
  const bool wants_ps = job.topology().has_ps() || deployment.gpus == 0;
  ASSIGN_OR_RETURN(deployment.ps, CountFrom(arguments, "ps", 0, wants_ps ? CountOf(suited, Role::kPs) : 0));
  deployment.evaluator = arguments.Has("evaluator");
  proto::Job fitted = job;
  RETURN_IF_ERROR(FitTopology(LocalCluster(deployment.ps, deployment.workers), fitted));
  ASSIGN_OR_RETURN(const auto cpus, Checked(arguments, "cpus", R"(\d+(\.\d+)?|\d+m)", "a number of cores"));
  ASSIGN_OR_RETURN(const auto memory,
                   Checked(arguments, "memory", R"(\d+(\.\d+)?([kMGT]|[KMGT]i))", "a size such as 8Gi"));
  if (cpus) deployment.requests["cpu"] = *cpus;
  if (memory) deployment.requests["memory"] = *memory;
  return absl::OkStatus();
}

bool IsOnVolume(const std::string& path, const Deployment& deployment) {
  return deployment.volume && (path + "/").starts_with(deployment.volume->path + "/");
}

absl::Status ReadStorage(const Arguments& arguments, Deployment& deployment) {
  if (const std::optional<std::string> volume = arguments.Text("volume")) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(*volume, absl::MaxSplits(':', 1));
    RETURN_IF_ERROR(CheckForm("volume", parts.first, kObjectName, "a claim's name before the colon"));
    RETURN_IF_ERROR(CheckForm("volume", parts.second, "/[^/:][^:]*", "an absolute path after the colon"));
    deployment.volume = {parts.first, Resolve("/", parts.second)};
  }
  const std::optional<Path> folder = arguments.File("job_dir");
  if (!folder || !(IsRemote(folder->native()) || IsOnVolume(*folder, deployment))) {
    return BadInput("a pod's own files end with it; give a --job_dir in remote storage, or on a --volume");
  }
  if (IsRemote(folder->native())) RETURN_IF_ERROR(Remote::At(*folder).status());
  deployment.job_folder = *folder;
  return absl::OkStatus();
}

void NoteLocalData(const proto::Job& job, const Deployment& deployment) {
  for (const auto& [path, value] : Flatten(deployment.job)) {
    if (!path.starts_with("data.") && path != "command.directory") continue;
    for (const Json& name : value) {
      if (!name.is_string() || !name.get<std::string>().starts_with('/') || IsOnVolume(name, deployment)) continue;
      Warn(absl::StrCat("note: ", name.get<std::string>(), job.has_command() ? "" : " and the job's other local files",
                        " must be in the image; a --volume or remote storage spares that"));
      return;
    }
  }
}

// A new one by default, since whoever can read the Secret should not thereby get into the user's other clusters.
absl::StatusOr<Credential> CredentialFrom(const Arguments& arguments) {
  if (arguments.Has("credential")) return ReadCredentialFile(*arguments.File("credential"));
  ASSIGN_OR_RETURN(const std::unique_ptr<KeptFolder> scratch, KeptFolder::Create());
  RETURN_IF_ERROR(CreateCredentialFile(scratch->path() / "credential.pem"));
  return ReadCredentialFile(scratch->path() / "credential.pem");
}

absl::Status PrintManifests(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments,
                   Arguments::Parse(words,
                                    {"job", "image", "job_dir", "kind", "ps", "workers", "gpus", "cpus", "memory",
                                     "volume", "secret", "name", "namespace", "credential"},
                                    {"evaluator"}));
  ASSIGN_OR_RETURN(const auto kind, Checked(arguments, "kind", "job|tfjob", "job or tfjob"));
  ASSIGN_OR_RETURN(const proto::Job job, ReadJob(arguments.File("job"), std::nullopt, arguments.rest()));
  Deployment deployment;
  deployment.job = ToJson(job);
  if (JsonText(deployment.job, 2).size() > kMostJobBytes)
    return BadInput("the job is over 200 KiB, too large for a ConfigMap");
  RETURN_IF_ERROR(ReadNames(arguments, job, deployment));
  RETURN_IF_ERROR(ReadSizes(arguments, job, deployment));
  RETURN_IF_ERROR(ReadStorage(arguments, deployment));
  ASSIGN_OR_RETURN(const Credential credential, CredentialFrom(arguments));
  deployment.credential_pem = credential.key_pem + credential.certificate_pem;
  NoteLocalData(job, deployment);
  for (const Json& object : kind == "tfjob" ? TfJobManifests(deployment) : IndexedJobManifests(deployment)) {
    Say(YamlText(object));
  }
  return absl::OkStatus();
}

}  // namespace

int KubernetesCommand(const Words& words) { return AsksForHelp(words) ? Help(kHelp) : Conclude(PrintManifests(words)); }

}  // namespace halyard
