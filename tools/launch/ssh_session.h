#pragma once

#include <memory>
#include <optional>

#include "base/clock.h"
#include "base/process/subprocess.h"
#include "host/arguments.h"

namespace halyard {

// One run of one role over ssh. It never blocks. Destroying it hangs up, which ends the role as a SIGTERM would.
class SshSession {
 public:
  // The role's output is printed after `prefix`.
  static absl::StatusOr<std::unique_ptr<SshSession>> Start(Words command, std::string orders, std::string prefix);

  // Passes on what has come from either end. Returns the exit status once all of the output is shown.
  std::optional<int> Pump();

  // Whether Halyard has started on the host.
  bool greeted() const { return greeted_; }

  // Asks the role to stop.
  void EndInput() { input_ = Descriptor(); }

 private:
  struct Output {
    Descriptor pipe;
    std::string line;
  };

  void Show(Output& output, void (*print)(absl::string_view), bool last);

  std::string prefix_;
  std::string unsent_;
  Descriptor input_;
  Output output_;
  Output errors_;
  bool greeted_ = false;
  std::unique_ptr<Subprocess> ssh_;
};

}  // namespace halyard
