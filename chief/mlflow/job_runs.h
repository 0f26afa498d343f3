#pragma once

#include <optional>

#include "chief/mlflow/run.h"
#include "proto/job.pb.h"

namespace halyard {

// A job's MLflow run and, nested in it, its trials'. They follow the job folder's files, so an outage needs no queue.
class JobRuns {
 public:
  // `name` is what users call the folder.
  JobRuns(MlflowClient& client, Path folder, std::string name);

  // Sends all that is new. Once the job is `over`, that includes its result and its model.
  absl::Status Sync(bool over);

  // The run's page, or empty if this has not reached the server yet.
  std::string Url() const;

 private:
  // One that the server may not know all of.
  struct Trial {
    Json parameters;
    // Of its last rung, or null while one runs.
    Json result;
    std::optional<MlflowRun> run;
  };

  absl::Status FindExperiment();
  MlflowRun::Ending EndingOfJob() const;
  void ReadStudyLog();
  absl::Status SyncTrials(bool over);

  MlflowClient& client_;
  const Path folder_;
  const std::string name_;
  proto::Job job_;
  std::string experiment_;
  std::optional<MlflowRun> run_;
  // The run that the trials below belong to.
  std::string parent_;
  LogTail study_log_;
  std::map<int, Trial> trials_;
};

}  // namespace halyard
