// What a topology tells those who watch.
#pragma once

#include "chief/topology.h"
#include "chief/watch/step_profile.h"

namespace halyard {

// "worker 1"
std::vector<std::string> NamesOf(const Hosts& hosts);

// Of the lease of so many steps that the topology has just ended.
LeaseTimes TimesOfLease(const ChiefContext& context, const proto::Job& job, const Model& model,
                        const Topology& topology, int64_t steps);

}  // namespace halyard
