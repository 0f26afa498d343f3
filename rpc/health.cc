#include "rpc/health.h"

#include <atomic>

namespace halyard {
namespace {

std::atomic<bool> is_ready = false;

}  // namespace

void SetReady(bool ready) { is_ready = ready; }

std::optional<bool> IsServing(const std::string& service) {
  if (service == "ready") return is_ready;
  return service.empty() ? std::optional(true) : std::nullopt;
}

}  // namespace halyard
