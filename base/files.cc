#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "base/hash.h"
#include "base/remote_name.h"

namespace halyard {
namespace {

absl::Status Checked(const std::error_code& error, absl::string_view action, const Path& path) {
  return error ? Failure("cannot ", action, " ", path.string(), ": ", error.message()) : absl::OkStatus();
}

Path TemporaryBeside(const Path& path) { return path.string() + "." + UniqueId().substr(0, 8) + ".partial"; }

ByteSource AllAtOnce(absl::string_view bytes) {
  return [bytes](const ByteSink& write) { return write(bytes); };
}

absl::Status WriteNew(const Path& path, const ByteSource& produce, int mode, Durability durability) {
  ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_WRONLY | O_CREAT | O_EXCL, mode));
  RETURN_IF_ERROR(produce([&](absl::string_view bytes) { return WriteAll(file, bytes, path); }));
  return durability == Durability::kPowerLoss ? SyncPath(path) : absl::OkStatus();
}

absl::Status Rename(const Path& from, const Path& to) {
  std::error_code error;
  std::filesystem::rename(from, to, error);
  return Checked(error, "write", to);
}

Path JoinRemote(const std::string& prefix, const Path& rest) {
  const Path normal = rest.lexically_normal();
  return prefix + (normal.has_filename() ? normal : normal.parent_path()).string();
}

}  // namespace

Descriptor::~Descriptor() {
  if (valid()) close(fd_);
}

absl::StatusOr<Descriptor> Descriptor::Duplicate() const {
  Descriptor copy(fcntl(fd_, F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return SystemFailure("cannot duplicate a file descriptor");
  return copy;
}

absl::StatusOr<Descriptor> OpenFile(const Path& path, int flags, int mode) {
  Descriptor file(open(path.c_str(), flags | O_CLOEXEC, mode));
  if (!file.valid()) return SystemFailure("cannot open " + path.string());
  return file;
}

absl::StatusOr<std::string> ReadFile(const Path& path, int64_t max_bytes) {
  ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_RDONLY));
  std::string bytes;
  char piece[1 << 16];
  while (const ssize_t count = read(file.get(), piece, sizeof piece)) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemFailure("cannot read " + path.string());
    bytes.append(piece, count);
    if (bytes.size() > max_bytes) return Failure(path.string(), " is over the limit of ", max_bytes, " bytes");
  }
  return bytes;
}

absl::Status WriteAll(const Descriptor& file, absl::string_view bytes, const Path& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemFailure("cannot write " + path.string());
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status ReplaceFile(const Path& path, absl::string_view bytes, Durability durability) {
  return ReplaceFile(path, AllAtOnce(bytes), durability);
}

absl::Status ReplaceFile(const Path& path, const ByteSource& produce, Durability durability) {
  const Path temporary = TemporaryBeside(path);
  const absl::Cleanup remove = [&] { unlink(temporary.c_str()); };
  RETURN_IF_ERROR(WriteNew(temporary, produce, 0666, durability));
  return durability == Durability::kPowerLoss ? RenameDurably(temporary, path) : Rename(temporary, path);
}

absl::Status CreatePrivateFile(const Path& path, absl::string_view bytes) {
  const Path temporary = TemporaryBeside(path);
  const absl::Cleanup remove = [&] { unlink(temporary.c_str()); };
  RETURN_IF_ERROR(WriteNew(temporary, AllAtOnce(bytes), 0600, Durability::kPowerLoss));
  if (link(temporary.c_str(), path.c_str()) != 0 && errno != EEXIST) {
    return SystemFailure("cannot write " + path.string());
  }
  return absl::OkStatus();
}

absl::Status SyncPath(const Path& path) {
  ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path, O_RDONLY));
  return fsync(file.get()) == 0 ? absl::OkStatus() : SystemFailure("cannot write " + path.string());
}

absl::Status RenameDurably(const Path& from, const Path& to) {
  RETURN_IF_ERROR(Rename(from, to));
  return SyncPath(to.has_parent_path() ? to.parent_path() : ".");
}

absl::Status MakeFolders(const Path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  return Checked(error, "create", path);
}

absl::Status CopyTree(const Path& from, const Path& to) {
  std::error_code error;
  if (std::filesystem::is_directory(from, error)) {
    RETURN_IF_ERROR(MakeFolders(to));
    for (const auto& entry : std::filesystem::directory_iterator(from, error)) {
      RETURN_IF_ERROR(CopyTree(entry.path(), to / entry.path().filename()));
    }
  } else {
    RETURN_IF_ERROR(MakeFolders(to.parent_path()));
    std::filesystem::copy_file(from, to, error);
  }
  RETURN_IF_ERROR(Checked(error, "copy", from));
  return SyncPath(to);
}

absl::Status RemoveTree(const Path& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  return Checked(error, "remove", path);
}

bool Exists(const Path& path) { return access(path.c_str(), F_OK) == 0; }

Path Resolve(const Path& base, const Path& path) {
  if (const size_t prefix = RemotePrefixLength(path.native()); prefix > 0 && !Exists(base / path)) {
    return JoinRemote(path.native().substr(0, prefix), path.native().substr(prefix));
  }
  if (const size_t prefix = RemotePrefixLength(base.native());
      prefix > 0 && path.is_relative() && !path.native().starts_with("~/")) {
    return JoinRemote(base.native().substr(0, prefix), base.native().substr(prefix) / path);
  }
  const char* home = std::getenv("HOME");
  const bool in_home = home != nullptr && path.string().starts_with("~/");
  const Path whole = (in_home ? Path(home) / path.string().substr(2) : base / path).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

Path CallerFolder() {
  const char* under_bazel = std::getenv("BUILD_WORKING_DIRECTORY");
  std::error_code ignored;
  return under_bazel != nullptr ? Path(under_bazel) : std::filesystem::current_path(ignored);
}

}  // namespace halyard
