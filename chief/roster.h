#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/patience.h"
#include "chief/gpu_ledger.h"

namespace halyard {

// What one topology would occupy, if every host were there.
struct Demand {
  int ps = 0;
  int workers = 1;
  double gpus_per_worker = 0;
  // A ps serves any number of topologies, and a worker this many.
  int trials_per_worker = 1;
  // No other topology may use its hosts.
  bool alone = false;
  // Whose hosts serve as its workers. An evaluator is never waited for.
  Role role = Role::kWorker;
};

// The hosts that one topology occupies.
struct Placement {
  Demand demand;
  // Those that may hold its shards: ps or, if it asks for none, its first workers.
  Hosts holders;
  Hosts workers;
  // One for each replica; none on the CPU.
  std::vector<GpuGrant> gpus;
};

// Who is in the cluster now, and what each is doing. Thread-safe.
class Roster {
 public:
  // Called with no lock held, after a host has come or gone.
  using Listener = std::function<void(const HostHandle&)>;

  Roster(proto::Cluster cluster, Listener listener);

  // Serves one host's stream until it ends.
  absl::Status Attach(Stream& stream);

  // Hosts that have served a job before are admitted only from now on, and only if it was this one.
  void BeginJob(const std::string& job_folder);

  // The ps, the workers and then the evaluators, by index.
  Hosts Present() const;

  // Waits for all but evaluators, and in a dynamic cluster until workers stop arriving. With `some_will_do`, it waits
  // only a moment for the rest once there is a worker.
  absl::Status WaitForHosts(bool some_will_do);

  // Takes a topology's hosts all at once, so that trials cannot deadlock. If lost hosts stay away, it settles for fewer
  // and says so.
  absl::StatusOr<Placement> Acquire(const Demand& demand);
  void Release(const Placement& placement);

  // Gives a placement the workers of `keep`, which it has, and those of `add` that are still free. If it keeps
  // none, it takes any, and waits if it must.
  absl::Status ChangeWorkers(Placement& placement, const Hosts& keep, const Hosts& add);

  // Lets other topologies use the hosts of one that was alone.
  void Share(Placement& placement);

  // The hosts of a role that are fit for work and have room for such a topology.
  Hosts Free(Role role, const Demand& demand) const;

  // How a launched process last ended, such as "Segmentation fault".
  void NoteExit(const Member& member, std::string how);
  std::string LastExit(const Member& member) const;

  // Makes every wait fail, now and later.
  void Abandon(const absl::Status& cause);

  // Tells all hosts to exit with the job's status, and waits a moment for them to, and for any not yet heard from.
  void Dismiss(const absl::Status& status, bool wait_for_latecomers);

 private:
  struct Seat {
    // Null until it is first heard from.
    std::shared_ptr<HostHandle> host;
    // The topologies that use it in any way, those that use it as a worker, and those that want it to themselves.
    int users = 0;
    int working = 0;
    int reservations = 0;
    Stopwatch since_change;
    std::string last_exit;

    bool connected() const { return host && !host->lost(); }
    bool present() const { return connected() && !host->leaving(); }
  };

  absl::StatusOr<Member> Admit(const proto::Hello& hello);
  void Install(const std::shared_ptr<HostHandle>& host);
  void Announce(const HostHandle& host);
  void RelieveIfIdle(const Seat& seat);
  void Occupy(const Placement& placement, int change);
  absl::Status Fill(Placement& placement, Hosts workers);
  absl::Status CheckWait() const;
  absl::Status AwaitAbsent(Patience& patience) const;
  std::string DescribeAbsent() const;
  bool IsAssembled() const;
  absl::StatusOr<Placement> AcquireEvaluator(const Demand& demand);
  // Benched hosts count only if the role has no other.
  Hosts Usable(Role role) const;
  Hosts WithRoom(Hosts hosts, const Demand& demand) const;
  bool PsMayReturn() const;

  const proto::Cluster cluster_;
  const Listener listener_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Member, Seat> seats_;
  GpuLedger gpus_;
  std::optional<std::string> job_folder_;
  // Topologies are served in the order that they ask, so that a large one is not starved by small ones.
  std::list<const Demand*> queue_;
  std::string last_shortage_;
  absl::Status abandoned_;
  std::optional<absl::Status> dismissal_;
};

}  // namespace halyard
