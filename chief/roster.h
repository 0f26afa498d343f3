#pragma once

#include <condition_variable>
#include <memory>
#include <optional>
#include <vector>

#include "chief/gpu_ledger.h"

namespace halyard {

// The hosts that one topology occupies.
struct Placement {
  Hosts ps;
  Hosts workers;
  // One for each replica; none on the CPU.
  std::vector<GpuGrant> gpus;
};

// Who is in the cluster now, and what each is doing. Thread-safe.
class Roster {
 public:
  // Called with no lock held, after a host has come or gone.
  using Listener = std::function<void(const HostHandle&)>;

  Roster(proto::Cluster cluster, Listener listener) : cluster_(std::move(cluster)), listener_(std::move(listener)) {}

  // Serves one host's stream until it ends.
  absl::Status Attach(Stream& stream);

  // The ps and then the workers, by index.
  Hosts Present() const;

  absl::Status WaitForEveryone();

  // Takes a topology's hosts all at once, so that trials cannot deadlock. A ps serves any number of topologies, and a
  // worker `trials_per_worker` of them. If lost hosts stay away, it settles for fewer and says so.
  absl::StatusOr<Placement> Acquire(const proto::Topology& topology, int trials_per_worker);
  void Release(const Placement& placement);

  // Makes every wait fail, now and later.
  void Abandon(const absl::Status& cause);

  // Tells all hosts to exit with the job's status, and waits a moment for them to, and for any not yet heard from.
  void Dismiss(const absl::Status& status, bool wait_for_latecomers);

 private:
  struct Seat {
    std::shared_ptr<HostHandle> host;
    int topologies = 0;

    bool present() const { return host && !host->lost(); }
  };

  absl::StatusOr<Member> Identify(const proto::Hello& hello) const;
  std::string DescribeAbsent() const;
  Hosts LeastBusy(Role role, int most_topologies) const;

  const proto::Cluster cluster_;
  const Listener listener_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Member, Seat> seats_;
  GpuLedger gpus_;
  absl::Status abandoned_;
  std::optional<absl::Status> dismissal_;
};

}  // namespace halyard
