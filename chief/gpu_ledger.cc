#include "chief/gpu_ledger.h"

#include <algorithm>

namespace halyard {

absl::StatusOr<std::vector<GpuGrant>> GpuLedger::Grant(const Hosts& workers, double gpus_per_worker) {
  std::vector<GpuGrant> grants;
  if (gpus_per_worker == 0) return grants;
  for (const auto& worker : workers) {
    if (worker->hello().gpus().empty()) return Failure(worker->Name(), " has no GPU: ", worker->hello().why_no_gpu());
  }
  const double share = std::min(gpus_per_worker, 1.0);
  for (const auto& worker : workers) {
    const auto& seen = worker->hello().gpus();
    for (int replica = 0; replica < gpus_per_worker; ++replica) {
      const auto chosen = std::ranges::min_element(seen, {}, [&](const proto::Hello::Gpu& gpu) {
        const double load = cards_[gpu.id()].load;
        const bool joins_own = !grants.empty() && grants.back().card().id() == gpu.id() && load + share < 1 + 1e-6;
        return joins_own ? -1 : load;
      });
      Card& card = cards_[chosen->id()];
      if (!card.held.owner || card.held.owner->lost() || card.held.owner->leaving())
        card.held = {worker, static_cast<int>(chosen - seen.begin())};
      card.load += share;
      grants.push_back({card.held.owner, card.held.gpu, share});
    }
  }
  return grants;
}

void GpuLedger::Release(const std::vector<GpuGrant>& grants) {
  for (const GpuGrant& grant : grants) cards_[grant.card().id()].load -= grant.share;
}

}  // namespace halyard
