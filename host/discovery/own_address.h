// How other machines can reach this one, when no file says so.
#pragma once

#include <string>

#include "job/cluster.h"

namespace halyard {

// This end of the route to `peer`. If that is loopback, the peer is on this machine, and its name is this one's.
std::string OwnHostTowards(const Address& peer);

// What this machine's name resolves to or, if that is only loopback, the address of its first network interface.
std::string OwnHost();

}  // namespace halyard
