#include "job/tf_config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/console.h"
#include "base/text.h"
#include "job/proto_json.h"
#include "proto/cluster.pb.h"

namespace halyard {
namespace {

// They describe the launcher or TensorFlow's sessions, and ask nothing of Halyard.
constexpr const char* kLauncherKeys[] = {"environment",    "rpc_layer",           "job",    "trial",
                                         "session_master", "eval_session_master", "service"};
const std::vector<std::string> kJobNames = {"chief", "master", "ps", "worker", "evaluator"};

// Launchers may add any key, and their users cannot take it out. Only a launcher writes a task.
void DropForeignKeys(Json& config) {
  for (const char* key : kLauncherKeys) config.erase(key);
  if (!config.contains("task")) return;
  std::vector<std::string> unknown;
  for (const auto& [key, value] : config.items()) {
    if (key != kSchemaKey && proto::Cluster::descriptor()->FindFieldByName(key) == nullptr) unknown.push_back(key);
  }
  for (const std::string& key : unknown) {
    Warn(absl::StrCat("note: the cluster's \"", key.substr(0, 100), "\" means nothing to Halyard"));
    config.erase(key);
  }
}

void NormalizeTask(Json& config) {
  if (!config.contains("task") || !config["task"].is_object()) return;
  Json type = config["task"].value("type", Json());
  Json index = config["task"].value("index", Json());
  if (type.is_null() || type == Json("")) {
    config.erase("task");
    return;
  }
  if (type.is_string()) type = absl::AsciiStrToLower(type.get<std::string>());
  if (int number = 0; index.is_string() && absl::SimpleAtoi(index.get<std::string>(), &number)) index = number;
  config["task"] = {{"type", type == "master" ? Json("chief") : type}, {"index", index.is_null() ? Json(0) : index}};
}

absl::StatusOr<Json> ListOf(const Json& by_index) {
  Json list = Json::array();
  for (const auto& [key, address] : by_index.items()) {
    int index = 0;
    if (!absl::SimpleAtoi(key, &index) || index < 0 || index >= kMostWorkers) {
      return BadInput("\"", key, "\" is not an index from 0 to ", kMostWorkers - 1);
    }
    while (list.size() <= index) list.push_back("");
    if (list[index] != Json("")) return BadInput("index ", index, " is given twice");
    list[index] = address;
  }
  return list;
}

// Afterwards every job is a list, under its name in lower case.
absl::Status NormalizeJobs(Json& config) {
  const Json listed = config["cluster"];
  Json jobs = Json::object();
  for (const auto& [given, tasks] : listed.items()) {
    const std::string name = absl::AsciiStrToLower(given);
    const std::string where = "cluster." + given;
    if (!std::ranges::contains(kJobNames, name))
      return BadInput(where, ": unknown role; ", SpellingHint(name, kJobNames));
    if (jobs.contains(name)) return BadInput(where, " is given twice");
    Json& list = jobs[name] = tasks.is_null() ? Json::array() : tasks;
    if (tasks.is_object()) {
      ASSIGN_OR_RETURN(list, In(where, ListOf(tasks)));
      if (name == "worker" || list.size() > tasks.size()) config["dynamic"] = true;
    }
    if (!list.is_array()) return BadInput(where, R"(: expected a list of addresses, such as ["host:2222"])");
  }
  for (const std::string& name : kJobNames) jobs.emplace(name, Json::array());
  config["cluster"] = std::move(jobs);
  return absl::OkStatus();
}

// Under Kubeflow's dynamic workers, a ps is given a list of itself alone, whatever its index.
void PlaceLonePs(Json& config) {
  const Json task = config.value("task", Json());
  Json& ps = config["cluster"]["ps"];
  if (config.value("dynamic", Json()) != true || !task.is_object() || task["type"] != "ps" || ps.size() != 1) return;
  if (task["index"].is_number_integer() && task["index"] > 0 && task["index"] < kMostWorkers) {
    ps.insert(ps.begin(), task["index"].get<int>(), "");
  }
}

absl::Status ChooseLeader(Json& config) {
  Json& jobs = config["cluster"];
  const Json master = jobs["master"];
  jobs.erase("master");
  if (!master.empty() && !jobs["chief"].empty()) return BadInput("cluster: has both a chief and a master; give one");
  if (!master.empty()) jobs["chief"] = master;
  Json& chief = jobs["chief"];
  Json& workers = jobs["worker"];
  const bool dynamic = config.value("dynamic", Json()) == true;
  if (config.value("launch", Json()) == "local") {
    // Each role is a child of the chief.
    if (chief.empty()) chief.push_back("localhost:0");
    if (!master.empty()) workers.push_back("localhost:0");
  } else if (chief.empty()) {
    if (workers.empty() || workers[0] == Json("")) return absl::OkStatus();
    chief.push_back(workers[0]);
    config["leading_worker"] = 0;
  } else if (!master.empty() || (workers.empty() && !dynamic && config.contains("task"))) {
    // After the others, which keep their indices.
    config.emplace("leading_worker", dynamic ? kMostWorkers - 1 : workers.size());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status NormalizeTfConfig(Json& config) {
  if (!config.is_object()) return absl::OkStatus();
  if (config.contains("sparseCluster")) {
    if (config.contains("cluster")) return BadInput("has both cluster and sparseCluster; give one");
    Json sparse = config["sparseCluster"];
    config.erase("sparseCluster");
    config["cluster"] = std::move(sparse);
    config["dynamic"] = true;
  }
  DropForeignKeys(config);
  NormalizeTask(config);
  if (config.value("model_dir", Json()) == Json("")) config.erase("model_dir");
  if (config["cluster"].is_null()) config["cluster"] = Json::object();
  if (!config["cluster"].is_object()) return absl::OkStatus();
  RETURN_IF_ERROR(NormalizeJobs(config));
  PlaceLonePs(config);
  return ChooseLeader(config);
}

}  // namespace halyard
