#pragma once

#include <memory>
#include <optional>

#include "base/json.h"
#include "proto/job.pb.h"

namespace halyard {

class Mirror;

// A job's folder, locked for this chief. docs/jobs.md lists its files. For a remote one, path() is a working copy whose
// changes are uploaded in the background.
class JobFolder {
 public:
  // runs/<name>-<hash> in the caller's folder.
  static Path DefaultPath(const proto::Job& job, const std::string& data_fingerprint);

  // For a job about to start anew in `path`: how it differs from the latest job of its name beside it, and how to
  // continue that one instead. Empty if there is none.
  static std::string DescribeNeighbour(const Path& path, const proto::Job& job, const std::string& data_fingerprint);

  // Creates the folder or takes over its job, and then gives `job` the defaults fixed there. Bad input if another
  // chief has it, or if it holds a different job or files of the user's that would be overwritten.
  static absl::StatusOr<JobFolder> Open(const Path& path, proto::Job& job, const std::string& data_fingerprint);

  // Returns the job's status, once a remote folder is up to date; or else why it is not, after an outage of so long.
  absl::Status Close(const absl::Status& status, double wait_seconds) const;

  const Path& path() const { return path_; }
  // As the user knows it.
  const Path& name() const { return name_; }

  const std::string& fingerprint() const { return fingerprint_; }

  // The result, if the job is done and its budget has not grown.
  const std::optional<Json>& finished() const { return finished_; }

  // Call before any training: records the job as run, and removes any earlier result.
  absl::Status Begin(const proto::Job& job) const;

  absl::Status WriteResult(const Json& result) const;

 private:
  static absl::StatusOr<JobFolder> OpenLocal(const Path& path, proto::Job& job, const std::string& data_fingerprint);
  static absl::StatusOr<JobFolder> OpenRemote(const Path& name, proto::Job& job, const std::string& data_fingerprint);

  Path path_;
  Path name_;
  std::string fingerprint_;
  Descriptor lock_;
  std::optional<Json> finished_;
  std::shared_ptr<Mirror> mirror_;
};

}  // namespace halyard
