#pragma once

#include <future>
#include <stop_token>

#include "chief/mlflow/client.h"

namespace halyard {

// Keeps an MLflow server up to date with a job folder, on a thread of its own. Trouble is only ever a warning.
class MlflowMirror {
 public:
  // Bad input if the URI is malformed.
  static absl::StatusOr<std::unique_ptr<MlflowMirror>> Create(const std::string& uri);

  explicit MlflowMirror(std::unique_ptr<MlflowClient> client) : client_(std::move(client)) {}
  ~MlflowMirror();

  // `name` is what users call the folder.
  void Follow(const Path& folder, const std::string& name);

  // The job is over: sends the rest, within a limit. It gives up at the first failure.
  void Finish(const Path& folder, const std::string& name);

 private:
  void Work(const Path& folder, const std::string& name);

  const std::unique_ptr<MlflowClient> client_;
  std::stop_source job_end_;
  std::future<void> work_;
};

}  // namespace halyard
