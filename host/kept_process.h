#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace halyard {

// A new folder in $TMPDIR that cannot outlive this object or this process. A keeper process makes it, and removes it
// when its line to this process closes, even through kill -9.
class KeptFolder {
 public:
  static absl::StatusOr<std::unique_ptr<KeptFolder>> Create();

  KeptFolder(Path path, pid_t keeper, Descriptor line)
      : path_(std::move(path)), keeper_(keeper), line_(std::move(line)) {}
  // Destroy its KeptProcess first.
  ~KeptFolder();

  const Path& path() const { return path_; }
  const Descriptor& line() const { return line_; }

 private:
  const Path path_;
  const pid_t keeper_;
  Descriptor line_;
};

// A process, and all that it starts in its process group, that cannot outlive this object or this process. A small
// keeper process stands between: it ends the group when the program exits or when its line to this process closes, even
// through kill -9. The scratch folder stays until then.
class KeptProcess {
 public:
  struct Spec {
    // The first is looked for on PATH.
    std::vector<std::string> words;
    std::vector<std::string> environment;
    Path directory;
    const KeptFolder& scratch;
    const Descriptor& output;
    const Descriptor& errors;
  };

  // A program that cannot be started says why on `errors`, and exits 127.
  static absl::StatusOr<std::unique_ptr<KeptProcess>> Start(Spec spec);

  KeptProcess(pid_t keeper, Descriptor line) : keeper_(keeper), line_(std::move(line)) {}
  ~KeptProcess();

  // The program's status as waitpid gives it, once it has ended.
  std::optional<int> Status();

 private:
  const pid_t keeper_;
  Descriptor line_;
  std::optional<int> status_;
};

}  // namespace halyard
