// A place in remote storage, reached through the rclone program. This is the only code that knows its command line.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "base/files.h"

namespace halyard {

// Paths are relative to the place. An outage is kUnavailable, and what the storage refuses is bad input.
class Remote {
 public:
  // Asked often. Its error ends a transfer.
  using Check = std::function<absl::Status()>;
  using Files = std::set<std::string>;

  // `name` is s3://, gs://, hdfs:// or rclone's own.
  static absl::StatusOr<Remote> At(const std::string& name, Check check = absl::OkStatus);

  const std::string& name() const { return name_; }
  // As rclone is told them.
  std::string Address(const std::string& path = "") const;
  const std::map<std::string, std::string>& settings() const { return settings_; }

  // All files below a folder, by their paths in it. A folder that does not exist has none.
  absl::StatusOr<Files> List(const std::string& folder) const;
  // Of the place itself. In a bucket, whatever is not a file is a folder.
  absl::StatusOr<bool> IsFile() const;

  absl::StatusOr<std::string> Read(const std::string& path) const;
  absl::Status Write(const std::string& path, absl::string_view bytes) const;

  // Downloads pass over files that are unchanged. This one also passes over those that are gone.
  absl::Status Download(const Files& files, const Path& folder) const;
  absl::Status DownloadAsFile(const Path& file) const;
  // Makes `folder` hold just what matches the glob, or lies in a folder that does.
  absl::Status DownloadMatches(const std::string& glob, const Path& folder) const;

  // Makes the remote folder `to` equal to the local one.
  absl::Status Upload(const Path& from, const std::string& to) const;
  // Adds files that never change. One that is there already is not sent again.
  absl::Status UploadImmutable(const Path& from) const;

  // Whether the storage can copy a file by itself, as object stores do. File systems rename instead.
  absl::StatusOr<bool> CopiesByItself() const;
  // Puts the files of a folder at the same paths in the place itself, without sending them again.
  absl::Status Promote(const std::string& folder, bool by_copying) const;

  absl::Status Delete(const Files& files) const;
  absl::Status DeleteFolder(const std::string& folder) const;

 private:
  // kNotFound if a file or folder is missing.
  absl::StatusOr<std::string> Run(std::vector<std::string> words, absl::string_view input = "") const;

  std::string name_;
  std::string root_;
  std::map<std::string, std::string> settings_;
  Check check_;
};

// A folder in the user's cache for one use of a remote name, and a lock on it.
struct CacheFolder {
  static Path PathFor(absl::string_view use, const std::string& name);
  // Waits for another process that has the lock, unless `check` fails.
  static absl::StatusOr<CacheFolder> Lock(absl::string_view use, const std::string& name, const Remote::Check& check);

  Path path;
  Descriptor lock;
};

}  // namespace halyard
