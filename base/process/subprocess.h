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
  enum class Kind {
    // In a process group of its own, so that Ctrl-C is for its parent to pass on. The others stay in this process's
    // group, so that a terminal stops and resumes them together.
    kOther,
    // This same program, whatever the first word.
    kSelf,
    // It ignores SIGINT and SIGTERM, since this process decides what they mean.
    kServant,
  };

  // The first is looked for on PATH.
  std::vector<std::string> words;
  // Added to this process's environment, where that lacks them.
  std::map<std::string, std::string> defaults;
  // Put in that environment in any case.
  std::map<std::string, std::string> settings;
  Kind kind = Kind::kOther;
  // A descriptor that it inherits under the same number.
  int inherited = -1;
};

// A child that is killed when this object or the thread that started it ends.
class Subprocess {
 public:
  // kNotFound if there is no such program. For a descriptor that is not valid, it gets this process's own stream.
  static absl::StatusOr<std::unique_ptr<Subprocess>> Start(Invocation invocation, const Descriptor& input,
                                                           const Descriptor& output, const Descriptor& errors);

  Subprocess(pid_t pid, bool leads_group) : pid_(pid), leads_group_(leads_group) {}
  Subprocess(const Subprocess&) = delete;
  ~Subprocess();

  pid_t pid() const { return pid_; }

  // Does not wait for its end.
  void Kill() const;

  // Once it has ended: its exit status, or 128 plus the signal.
  std::optional<int> Poll();

  // Returns how it ended, as waitpid has it.
  int Wait();

 private:
  const pid_t pid_;
  const bool leads_group_;
  // From waitpid.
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
