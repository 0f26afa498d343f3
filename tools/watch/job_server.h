#pragma once

#include <mutex>

#include "chief/web/dashboard.h"
#include "host/arguments.h"

namespace halyard {

// The jobs below one folder, for `halyard serve`. A request names a job or a job file by its path from there, which
// cannot lead out of it. Thread-safe.
class JobServer {
 public:
  // `run_flags` are given to each job that it starts.
  JobServer(Path root, Words run_flags) : root_(std::move(root)), run_flags_(std::move(run_flags)) {}

  // This must outlive it.
  JobSource Source();

 private:
  // A job that this server has started. It runs on if the server ends.
  struct Child {
    pid_t pid = 0;
    bool has_exited = false;
  };

  std::string NameOf(const Path& path) const { return path.lexically_relative(root_); }
  absl::StatusOr<Path> Locate(const std::string& job);
  Json Describe(const Path& folder);
  Json Jobs();
  std::vector<Path> ModelFiles() const;
  absl::StatusOr<Path> FindModel(const std::string& name) const;
  absl::StatusOr<Json> Start(const Json& form);
  bool IsRunning(const Path& folder);

  const Path root_;
  const Words run_flags_;
  std::mutex mutex_;
  // By job folder.
  std::map<Path, Child> children_;
};

}  // namespace halyard
