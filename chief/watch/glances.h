#pragma once

#include "chief/host_handle.h"

namespace halyard {

// A host's answer to a glance, with the times on the chief's clock between which it was given.
struct Glimpse {
  proto::Sight sight;
  int64_t asked = 0;
  int64_t answered = 0;
};

// Asks all at once, and waits for so long at most. By host; nothing for one that has not answered.
std::vector<std::optional<Glimpse>> GlanceAt(const Hosts& hosts, double seconds);

// Never waits. `done` is called on another thread, unless the host is lost first.
void SendGlance(HostHandle& host, bool trace, std::function<void(Glimpse)> done);

}  // namespace halyard
