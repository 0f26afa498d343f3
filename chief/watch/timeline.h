#pragma once

#include <memory>
#include <thread>

#include "chief/roster.h"

namespace halyard {

// Gathers the spans of all roles for as long as it lives, and puts them on the chief's clock.
class Timeline {
 public:
  // The hosts that are there record all commands sent after this.
  explicit Timeline(const Roster& roster);

  // In Chrome's trace format. Gathering ends.
  absl::Status Write(const Path& file);

 private:
  // Shared with answers that are on their way.
  class Store;

  void Gather();

  const Roster& roster_;
  const std::shared_ptr<Store> store_;
  std::jthread gatherer_;
};

}  // namespace halyard
