#pragma once

#include <map>

#include "chief/mlflow/client.h"
#include "chief/mlflow/log_tail.h"

namespace halyard {

// The MLflow run of one job folder. The folder's mlflow.json says which run that is and how much it has been told, so
// any call may fail and be made again, also by a later chief, and nothing is sent twice.
class MlflowRun {
 public:
  struct Subject {
    Path folder;
    std::string name;
    std::string experiment;
    // For a trial.
    std::string parent;
    std::map<std::string, Json> parameters;
    std::map<std::string, Json> tags;
    // Its metrics.jsonl has no steps but its lines' numbers.
    bool is_command = false;
  };

  // How the run stands. A run whose ending changes is told the new one.
  struct Ending {
    // RUNNING, FINISHED, FAILED or KILLED.
    std::string status = "RUNNING";
    // Those that metrics.jsonl lacks.
    Json metrics = Json::object();
    std::map<std::string, Json> tags;
    // Tells this ending from any other of the same run.
    std::string stamp;
    // Unless null, it uploads the artifacts below that path.
    std::function<absl::Status(const std::string& path)> upload;
  };

  MlflowRun(MlflowClient& client, Subject subject);

  // Whether the run has ended so already, as far as the folder knows.
  bool HasEnded(const Ending& ending) const;

  absl::Status Sync(const Ending& ending);

  // Empty until a Sync has created it.
  std::string id() const { return TextIn(state_, "run_id"); }
  void set_experiment(std::string id) { subject_.experiment = std::move(id); }

 private:
  absl::Status SyncOnce(const Ending& ending);
  absl::Status Create();
  absl::Status SendParameters();
  absl::Status SendMetrics();
  absl::Status SendEnding(const Ending& ending);
  absl::Status Send(const char* kind, const Json& items, size_t most_at_once);
  Json Metric(const std::string& name, const Json& value, double step, double seconds) const;
  absl::Status Remember(const Json& changes);
  void Forget();

  MlflowClient& client_;
  Subject subject_;
  Json state_;
  LogTail tail_;
  bool sent_parameters_ = false;
};

// A name that MLflow accepts, and that no other name becomes.
std::string MlflowKey(const std::string& name);

}  // namespace halyard
