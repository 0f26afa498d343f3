#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "chief/host_handle.h"

namespace halyard {

// One replica's share of a card.
struct GpuGrant {
  // The process that owns the card, and the card's place in its Hello.
  std::shared_ptr<HostHandle> owner;
  int gpu = 0;
  double share = 0;

  const proto::Hello::Gpu& card() const { return owner->hello().gpus(gpu); }
};

// How much of each card is in use. A card belongs to the first worker that is granted it, for as long as that process
// lives: work from two processes would take turns on the card, where that of one runs side by side. Not thread-safe.
class GpuLedger {
 public:
  // A card for each of the workers' replicas, from those that its worker can see. A topology keeps to one card while
  // that has room, and otherwise takes the emptiest.
  absl::StatusOr<std::vector<GpuGrant>> Grant(const Hosts& workers, double gpus_per_worker);
  void Release(const std::vector<GpuGrant>& grants);

 private:
  struct Card {
    GpuGrant held;
    double load = 0;
  };

  std::map<std::string, Card> cards_;
};

}  // namespace halyard
