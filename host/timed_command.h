// A host's part in step timing, traces and `halyard status`.
#pragma once

#include "base/phases.h"
#include "base/trace.h"
#include "proto/control.pb.h"

namespace halyard {

// Make one on the thread that carries a command out, for as long as that takes.
class TimedCommand {
 public:
  explicit TimedCommand(const proto::Command& command);

  // Gives the reply to a lease its phases.
  void Finish(proto::Reply& reply);

 private:
  const bool is_lease_;
  const ScopedSpan span_;
  PhaseClock clock_;
};

// What this process is doing now.
proto::Reply ReplyToGlance(const proto::Command::Glance& glance);

}  // namespace halyard
