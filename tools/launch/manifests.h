// The Kubernetes objects that run one job.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace halyard {

// All of it has been checked.
struct Deployment {
  struct Volume {
    std::string claim;
    std::string path;
  };

  std::string name;
  std::optional<std::string> space;
  std::string image;
  Json job;
  std::string job_folder;
  std::string credential_pem;
  int ps = 0;
  int workers = 1;
  bool evaluator = false;
  // For each worker.
  int gpus = 0;
  // For each pod: "cpu" and "memory".
  Json requests = Json::object();
  std::optional<Volume> volume;
  // Its keys become every role's environment variables.
  std::optional<std::string> secret;
};

// An indexed Job with a headless Service, the job in a ConfigMap, and the credential in a Secret.
std::vector<Json> IndexedJobManifests(const Deployment& deployment);

// The same for Kubeflow's operator, which makes the Services and sets TF_CONFIG.
std::vector<Json> TfJobManifests(const Deployment& deployment);

}  // namespace halyard
