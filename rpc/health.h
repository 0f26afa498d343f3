// What this process answers to gRPC's standard health checks, on every port that it serves. The service "" is SERVING
// for as long as the process answers, and "ready" while it is part of an assembled cluster.
#pragma once

#include <optional>
#include <string>

namespace halyard {

void SetReady(bool ready);

// Nothing if there is no such service.
std::optional<bool> IsServing(const std::string& service);

}  // namespace halyard
