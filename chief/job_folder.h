#pragma once

#include <optional>

#include "base/json.h"
#include "proto/job.pb.h"

namespace halyard {

// A job's folder, locked for this chief. docs/jobs.md lists its files.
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

  const Path& path() const { return path_; }

  const std::string& fingerprint() const { return fingerprint_; }

  // The result, if the job is done and its budget has not grown.
  const std::optional<Json>& finished() const { return finished_; }

  // Call before any training: records the job as run, and removes any earlier result.
  absl::Status Begin(const proto::Job& job) const;

  absl::Status WriteResult(const Json& result) const;

 private:
  Path path_;
  std::string fingerprint_;
  Descriptor lock_;
  std::optional<Json> finished_;
};

}  // namespace halyard
