#include "ps/tables/unnamed_files.h"

#include <rocksdb/env.h>
#include <rocksdb/file_system.h>

#include <map>
#include <mutex>

#include "storage/scratch_file.h"

namespace halyard {
namespace {

using rocksdb::FileOptions;
using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

// A cache need not survive a crash.
class UnsyncedFile : public rocksdb::FSWritableFileOwnerWrapper {
 public:
  using FSWritableFileOwnerWrapper::FSWritableFileOwnerWrapper;
  IOStatus Sync(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  IOStatus Fsync(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
};

class NoFolder : public rocksdb::FSDirectory {
 public:
  IOStatus Fsync(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
  IOStatus Close(const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }
};

// Keeps the one folder's names itself, and has the usual file system open each file through its descriptor.
class UnnamedFiles : public rocksdb::FileSystemWrapper {
 public:
  UnnamedFiles() : FileSystemWrapper(rocksdb::FileSystem::Default()) {}

  const char* Name() const override { return "UnnamedFiles"; }

  IOStatus NewWritableFile(const std::string& name, const FileOptions& options,
                           std::unique_ptr<rocksdb::FSWritableFile>* file, IODebugContext* debug) override {
    absl::StatusOr<Descriptor> created = NewScratchFile();
    if (!created.ok()) return IOStatus::IOError(std::string(created.status().message()));
    IOStatus status = target()->NewWritableFile(PathOf(*created), options, file, debug);
    if (!status.ok()) return status;
    *file = std::make_unique<UnsyncedFile>(std::move(*file));
    const std::lock_guard lock(mutex_);
    files_[Path(name).filename()] = *std::move(created);
    return status;
  }

  IOStatus NewSequentialFile(const std::string& name, const FileOptions& options,
                             std::unique_ptr<rocksdb::FSSequentialFile>* file, IODebugContext* debug) override {
    return With(name, [&](const std::string& path) { return target()->NewSequentialFile(path, options, file, debug); });
  }

  IOStatus NewRandomAccessFile(const std::string& name, const FileOptions& options,
                               std::unique_ptr<rocksdb::FSRandomAccessFile>* file, IODebugContext* debug) override {
    return With(name,
                [&](const std::string& path) { return target()->NewRandomAccessFile(path, options, file, debug); });
  }

  IOStatus GetFileSize(const std::string& name, const IOOptions& options, uint64_t* size,
                       IODebugContext* debug) override {
    return With(name, [&](const std::string& path) { return target()->GetFileSize(path, options, size, debug); });
  }

  IOStatus FileExists(const std::string& name, const IOOptions&, IODebugContext*) override {
    const std::lock_guard lock(mutex_);
    return files_.contains(Path(name).filename()) ? IOStatus::OK() : IOStatus::NotFound();
  }

  IOStatus DeleteFile(const std::string& name, const IOOptions&, IODebugContext*) override {
    // Closed after the lock is given up, since freeing a large file takes a while.
    decltype(files_)::node_type closing;
    const std::lock_guard lock(mutex_);
    closing = files_.extract(Path(name).filename());
    return closing ? IOStatus::OK() : IOStatus::PathNotFound(name);
  }

  IOStatus RenameFile(const std::string& from, const std::string& to, const IOOptions&, IODebugContext*) override {
    const std::lock_guard lock(mutex_);
    auto moved = files_.extract(Path(from).filename());
    if (!moved) return IOStatus::PathNotFound(from);
    files_[Path(to).filename()] = std::move(moved.mapped());
    return IOStatus::OK();
  }

  IOStatus GetChildren(const std::string&, const IOOptions&, std::vector<std::string>* names,
                       IODebugContext*) override {
    const std::lock_guard lock(mutex_);
    names->clear();
    for (const auto& [name, file] : files_) names->push_back(name);
    return IOStatus::OK();
  }

  IOStatus GetChildrenFileAttributes(const std::string& folder, const IOOptions& options,
                                     std::vector<rocksdb::FileAttributes>* result, IODebugContext* debug) override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): that one asks this class, and the wrapper's the real folder.
    return FileSystem::GetChildrenFileAttributes(folder, options, result, debug);
  }

  IOStatus NewDirectory(const std::string&, const IOOptions&, std::unique_ptr<rocksdb::FSDirectory>* folder,
                        IODebugContext*) override {
    *folder = std::make_unique<NoFolder>();
    return IOStatus::OK();
  }

  IOStatus CreateDirIfMissing(const std::string&, const IOOptions&, IODebugContext*) override { return IOStatus::OK(); }

  IOStatus LockFile(const std::string&, const IOOptions&, rocksdb::FileLock** lock, IODebugContext*) override {
    *lock = nullptr;
    return IOStatus::OK();
  }

 private:
  static std::string PathOf(const Descriptor& file) { return absl::StrCat("/proc/self/fd/", file.get()); }

  IOStatus With(const std::string& name, const std::function<IOStatus(const std::string&)>& use) {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find(Path(name).filename());
    return found == files_.end() ? IOStatus::PathNotFound(name) : use(PathOf(found->second));
  }

  std::mutex mutex_;
  std::map<std::string, Descriptor> files_;
};

}  // namespace

std::unique_ptr<rocksdb::Env> NewEnvOfUnnamedFiles() {
  return rocksdb::NewCompositeEnv(std::make_shared<UnnamedFiles>());
}

}  // namespace halyard
