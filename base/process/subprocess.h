// Other programs, such as rclone and ssh. No shell sees their words.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace halyard {

struct Invocation {
  // The first is looked for on PATH.
  std::vector<std::string> words;
  // Added to this process's environment, where that lacks them.
  std::map<std::string, std::string> defaults;
};

// A child in a process group of its own, so that Ctrl-C is for its parent to pass on. It is killed when this object or
// the thread that started it ends.
class Subprocess {
 public:
  // kNotFound if there is no such program.
  static absl::StatusOr<std::unique_ptr<Subprocess>> Start(Invocation invocation, const Descriptor& input,
                                                           const Descriptor& output, const Descriptor& errors);

  explicit Subprocess(pid_t pid) : pid_(pid) {}
  Subprocess(const Subprocess&) = delete;
  ~Subprocess();

  // Once it has ended: its exit status, or 128 plus the signal.
  std::optional<int> Poll();

 private:
  const pid_t pid_;
  std::optional<int> status_;
};

struct Completed {
  int status;
  std::string output;
  std::string errors;
};

// `check` is asked often, and its error kills the program.
absl::StatusOr<Completed> RunToEnd(Invocation invocation, absl::string_view input,
                                   const std::function<absl::Status()>& check);

// A file that is on no disk, and that children do not inherit.
absl::StatusOr<Descriptor> MemoryFile(absl::string_view bytes);

// By which this process can open it again.
Path PathOf(const Descriptor& file);

}  // namespace halyard
