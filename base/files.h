// Files that survive a crash. Every error names the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>

#include "base/status.h"

namespace halyard {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  absl::StatusOr<Descriptor> Duplicate() const;

 private:
  int fd_ = -1;
};

// open(2), closed on exec.
absl::StatusOr<Descriptor> OpenFile(const Path& path, int flags, int mode = 0666);

// Refuses a file larger than `max_bytes` without reading the rest.
absl::StatusOr<std::string> ReadFile(const Path& path, int64_t max_bytes);

absl::Status WriteAll(const Descriptor& file, absl::string_view bytes, const Path& path);

enum class Durability {
  kProcessCrash,  // Enough for a file that the next start writes again.
  kPowerLoss,
};

// Readers see the old content or the new, never a part.
absl::Status ReplaceFile(const Path& path, absl::string_view bytes, Durability durability = Durability::kPowerLoss);

// The same, for content too large to hold: `produce` hands it over in pieces.
using ByteSink = std::function<absl::Status(absl::string_view)>;
using ByteSource = std::function<absl::Status(const ByteSink&)>;
absl::Status ReplaceFile(const Path& path, const ByteSource& produce, Durability durability = Durability::kPowerLoss);

// Creates a file that only its owner can read, whole or not at all. If the file exists, it stays as it is.
absl::Status CreatePrivateFile(const Path& path, absl::string_view bytes);

// Flushes a file, or a folder's list of names, to disk.
absl::Status SyncPath(const Path& path);

// Renames, and flushes the new name to disk.
absl::Status RenameDurably(const Path& from, const Path& to);

absl::Status MakeFolders(const Path& path);
// Copies a file or a folder to a new name, and flushes the copy to disk.
absl::Status CopyTree(const Path& from, const Path& to);

absl::Status RemoveTree(const Path& path);
bool Exists(const Path& path);

// `path` as an absolute one, with "~/" expanded and a relative path taken from `base`.
Path Resolve(const Path& base, const Path& path);

// Where the user typed the command, also under `bazel run`.
Path CallerFolder();

}  // namespace halyard
