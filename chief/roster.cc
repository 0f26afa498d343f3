#include "chief/roster.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "base/console.h"
#include "base/text.h"
#include "chief/identify.h"
#include "chief/interrupt.h"
#include "chief/listing.h"

namespace halyard {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(50);
// How long a lost ps has to come back before shards do without it. A worker can join later, and gets no such time.
constexpr double kGraceSeconds = 5;
// How long a dynamic cluster's new job waits for one more worker.
constexpr double kSettlingSeconds = 2;
constexpr auto kDismissalWait = std::chrono::seconds(2);
// A rank is sure to come, and would hold its whole allocation while it waited for a chief that is gone.
constexpr auto kDismissalWaitForRanks = std::chrono::seconds(30);

proto::Command JobIs(const std::string& folder) {
  proto::Command command;
  command.set_job(folder);
  return command;
}

}  // namespace

Roster::Roster(proto::Cluster cluster, Listener listener)
    : cluster_(std::move(cluster)), listener_(std::move(listener)) {
  for (const Member& member : HostsOf(cluster_)) seats_[member];
}

absl::StatusOr<Member> Roster::Admit(const proto::Hello& hello) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !hello.has_job() || job_folder_ || dismissal_; });
  // A chief that never got as far as a job has only its error to pass on.
  return Identify(hello, cluster_, job_folder_.value_or(hello.job()));
}

void Roster::Install(const std::shared_ptr<HostHandle>& host) {
  const std::lock_guard lock(mutex_);
  Seat& seat = seats_[host->member()];
  // A quick restart can arrive before the old connection is known to be dead. If the old process does live, it must not
  // dial again and take the seat back.
  if (const auto replaced = std::exchange(seat.host, host)) {
    const absl::Status ousted = BadInput("another process has joined as ", host->member().Name());
    replaced->Disconnect(replaced->hello().incarnation() == host->hello().incarnation() ? nullptr : &ousted);
  }
  if (job_folder_) host->Send(JobIs(*job_folder_));
  if (dismissal_) host->Send(ExitWith(*dismissal_));
}

void Roster::Announce(const HostHandle& host) {
  std::unique_lock lock(mutex_);
  const bool dismissed = dismissal_.has_value();
  seats_.at(host.member()).since_change.Restart();
  changed_.notify_all();
  lock.unlock();
  if (!dismissed) listener_(host);
}

absl::Status Roster::Attach(Stream& stream) {
  proto::Hello hello;
  RETURN_IF_ERROR(stream.Receive(hello));
  const absl::StatusOr<Member> member = Admit(hello);
  if (!member.ok()) {
    constexpr size_t kMostShown = 1000;
    const std::string why(member.status().message().substr(0, kMostShown));
    Warn(absl::StrCat("refused a role from ", hello.host_name().substr(0, kMostShown), ": ", why));
    return stream.Send(ExitWith(BadInput(why)));
  }
  // An empty command tells the host that it is in.
  RETURN_IF_ERROR(stream.Send(proto::Command()));
  const auto host = std::make_shared<HostHandle>(*member, *AddressOfHost(hello, cluster_, *member), hello, stream);
  Install(host);
  Announce(*host);
  host->Serve([&] {
    const std::lock_guard lock(mutex_);
    seats_.at(*member).since_change.Restart();
    RelieveIfIdle(seats_.at(*member));
  });
  Announce(*host);
  return absl::OkStatus();
}

void Roster::RelieveIfIdle(const Seat& seat) {
  if (seat.connected() && seat.host->leaving() && seat.users == 0) {
    seat.host->Send(ExitWith(absl::CancelledError("left the job; start this role again to rejoin it")));
  }
}

void Roster::BeginJob(const std::string& job_folder) {
  const std::lock_guard lock(mutex_);
  job_folder_ = job_folder;
  for (auto& [member, seat] : seats_) {
    seat.since_change.Restart();
    if (seat.connected()) seat.host->Send(JobIs(job_folder));
  }
  changed_.notify_all();
}

Hosts Roster::Present() const {
  const std::lock_guard lock(mutex_);
  Hosts hosts;
  for (const auto& [member, seat] : seats_) {
    if (seat.connected()) hosts.push_back(seat.host);
  }
  return hosts;
}

std::string Roster::DescribeAbsent() const {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (const auto& [member, seat] : seats_) {
    if (member.role == Role::kEvaluator || (seat.present() && !seat.host->benched())) continue;
    const char* why = !seat.host          ? "not started, or without the chief's credential"
                      : seat.host->lost() ? "lost"
                      : seat.present()    ? "slow or cut off"
                                          : "leaving";
    const absl::StatusOr<Address> listed = AddressOf(cluster_, member);
    const std::string who = listed.ok() && !listed->IsUnknown() ? absl::StrCat(member.Name(), " at ", listed->Text())
                            : seat.host                         ? seat.host->Name()
                                                                : member.Name();
    names.push_back(absl::StrCat(who, " (", why, ")"));
  }
  if (names.empty() && cluster_.dynamic()) return "workers that may yet join";
  return Listing(std::move(names), kMostNamed, ", ");
}

absl::Status Roster::CheckWait() const { return abandoned_.ok() ? CheckInterrupt() : abandoned_; }

absl::Status Roster::AwaitAbsent(Patience& patience) const {
  return patience.Check([&] { return DescribeAbsent(); });
}

bool Roster::IsAssembled() const {
  return !Usable(Role::kWorker).empty() && std::ranges::all_of(seats_, [&](const auto& entry) {
    const auto& [member, seat] = entry;
    if (member.role == Role::kEvaluator) return true;
    const bool settled = !cluster_.dynamic() || seat.since_change.Seconds() >= kSettlingSeconds;
    return settled && (seat.present() || !AddressOf(cluster_, member).ok());
  });
}

absl::Status Roster::WaitForHosts(bool some_will_do) {
  Patience patience(cluster_.wait_seconds(), /*quiet_seconds=*/cluster_.dynamic() ? 2 * kSettlingSeconds : 2);
  std::unique_lock lock(mutex_);
  while (!IsAssembled()) {
    if (some_will_do && patience.seconds() >= kGraceSeconds && !Usable(Role::kWorker).empty()) break;
    RETURN_IF_ERROR(CheckWait());
    RETURN_IF_ERROR(AwaitAbsent(patience));
    changed_.wait_for(lock, kPollInterval);
  }
  return absl::OkStatus();
}

Hosts Roster::Usable(Role role) const {
  Hosts fit;
  Hosts benched;
  for (const auto& [member, seat] : seats_) {
    if (member.role == role && seat.present()) (seat.host->benched() ? benched : fit).push_back(seat.host);
  }
  return fit.empty() ? benched : fit;
}

// The least busy come first.
Hosts Roster::WithRoom(Hosts hosts, const Demand& demand) const {
  std::erase_if(hosts, [&](const auto& host) {
    const Seat& seat = seats_.at(host->member());
    return seat.reservations > 0 || seat.working >= demand.trials_per_worker || (demand.alone && seat.users > 0);
  });
  std::ranges::stable_sort(hosts, {}, [&](const auto& host) { return seats_.at(host->member()).users; });
  return hosts;
}

Hosts Roster::Free(Role role, const Demand& demand) const {
  const std::lock_guard lock(mutex_);
  Hosts hosts = WithRoom(Usable(role), demand);
  std::erase_if(hosts, [](const auto& host) { return host->benched(); });
  return hosts;
}

bool Roster::PsMayReturn() const {
  return std::ranges::any_of(seats_, [](const auto& entry) {
    return entry.first.role == Role::kPs && !entry.second.present() &&
           entry.second.since_change.Seconds() < kGraceSeconds;
  });
}

void Roster::Occupy(const Placement& placement, int change) {
  std::set<Member> members;
  for (const auto& host : placement.holders) members.insert(host->member());
  for (const GpuGrant& grant : placement.gpus) members.insert(grant.owner->member());
  for (const auto& host : placement.workers) seats_.at(*members.insert(host->member()).first).working += change;
  for (const Member& member : members) {
    Seat& seat = seats_.at(member);
    seat.users += change;
    seat.reservations += placement.demand.alone ? change : 0;
    seat.host->set_shared(seat.users > 1);
  }
}

absl::Status Roster::Fill(Placement& placement, Hosts workers) {
  workers.resize(std::min<size_t>(workers.size(), placement.demand.workers));
  ASSIGN_OR_RETURN(placement.gpus, gpus_.Grant(workers, placement.demand.gpus_per_worker));
  placement.workers = std::move(workers);
  return absl::OkStatus();
}

absl::StatusOr<Placement> Roster::AcquireEvaluator(const Demand& demand) {
  Placement placement = {demand};
  RETURN_IF_ERROR(Fill(placement, WithRoom(Usable(Role::kEvaluator), demand)));
  if (placement.workers.empty()) return absl::AbortedError("the evaluator is gone");
  placement.holders = placement.workers;
  Occupy(placement, 1);
  return placement;
}

absl::StatusOr<Placement> Roster::Acquire(const Demand& demand) {
  std::unique_lock lock(mutex_);
  if (demand.role == Role::kEvaluator) return AcquireEvaluator(demand);
  const absl::Cleanup leave_queue = [this, place = queue_.insert(queue_.end(), &demand)] {
    queue_.erase(place);
    changed_.notify_all();
  };
  for (Patience patience(cluster_.wait_seconds());; changed_.wait_for(lock, kPollInterval)) {
    RETURN_IF_ERROR(CheckWait());
    const int ps = std::min<int>(demand.ps, Usable(Role::kPs).size());
    const int workers = std::min<int>(demand.workers, Usable(Role::kWorker).size());
    if (workers == 0 || (ps < demand.ps && (ps == 0 || PsMayReturn()))) {
      RETURN_IF_ERROR(AwaitAbsent(patience));
      continue;
    }
    Placement placement = {demand, WithRoom(Usable(Role::kPs), demand)};
    const Hosts free = WithRoom(Usable(Role::kWorker), demand);
    // Other topologies hold the rest. Their own waits are bounded, so this one is too.
    if (placement.holders.size() < ps || free.size() < workers || queue_.front() != &demand) {
      patience = Patience(cluster_.wait_seconds());
      continue;
    }
    std::string shortage;
    if (ps < demand.ps || workers < demand.workers) {
      shortage = absl::StrCat("going on with ", Count(ps, "ps"), " and ", Count(workers, "worker"), ", without ",
                              DescribeAbsent());
      if (shortage != last_shortage_) Warn(shortage);
    }
    last_shortage_ = shortage;
    RETURN_IF_ERROR(Fill(placement, free));
    placement.holders.resize(ps);
    if (demand.ps == 0) placement.holders = placement.workers;
    Occupy(placement, 1);
    return placement;
  }
}

absl::Status Roster::ChangeWorkers(Placement& placement, const Hosts& keep, const Hosts& add) {
  std::unique_lock lock(mutex_);
  Hosts workers = keep;
  for (Patience patience(cluster_.wait_seconds());; changed_.wait_for(lock, kPollInterval)) {
    Occupy(placement, -1);
    gpus_.Release(std::exchange(placement.gpus, {}));
    placement.workers.clear();
    const Hosts usable = Usable(placement.demand.role);
    for (const auto& host : WithRoom(usable, placement.demand)) {
      const bool wanted = keep.empty() || std::ranges::contains(add, host);
      if (wanted && !std::ranges::contains(workers, host)) workers.push_back(host);
    }
    absl::Status filled = Fill(placement, workers);
    Occupy(placement, 1);
    for (const auto& [member, seat] : seats_) RelieveIfIdle(seat);
    changed_.notify_all();
    if (!workers.empty()) return filled;
    RETURN_IF_ERROR(CheckWait());
    // Waiting on would hold up a host that wants to leave, or a topology that must be alone.
    if (std::ranges::any_of(queue_, &Demand::alone) ||
        std::ranges::any_of(placement.holders, [](const auto& host) { return host->lost() || host->leaving(); })) {
      return Lost("no worker is left");
    }
    if (!usable.empty()) patience = Patience(cluster_.wait_seconds());
    RETURN_IF_ERROR(AwaitAbsent(patience));
  }
}

void Roster::Share(Placement& placement) {
  const std::lock_guard lock(mutex_);
  Occupy(placement, -1);
  placement.demand.alone = false;
  Occupy(placement, 1);
  changed_.notify_all();
}

void Roster::Release(const Placement& placement) {
  const std::lock_guard lock(mutex_);
  Occupy(placement, -1);
  gpus_.Release(placement.gpus);
  // An interrupted chief is about to give them all the job's status.
  if (CheckInterrupt().ok()) {
    for (const auto& [member, seat] : seats_) RelieveIfIdle(seat);
  }
  changed_.notify_all();
}

void Roster::NoteExit(const Member& member, std::string how) {
  const std::lock_guard lock(mutex_);
  seats_.at(member).last_exit = std::move(how);
}

std::string Roster::LastExit(const Member& member) const {
  const std::lock_guard lock(mutex_);
  return seats_.at(member).last_exit;
}

void Roster::Abandon(const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  abandoned_.Update(cause);
  changed_.notify_all();
}

void Roster::Dismiss(const absl::Status& status, bool wait_for_latecomers) {
  std::unique_lock lock(mutex_);
  dismissal_ = status;
  changed_.notify_all();
  for (const auto& [member, seat] : seats_) {
    if (seat.connected()) seat.host->Send(ExitWith(status));
  }
  // Only ranks choose their own ports in a cluster that the chief does not launch.
  changed_.wait_for(lock, kDismissalWaitForRanks, [&] {
    return cluster_.launch() == proto::Cluster::local || std::ranges::all_of(seats_, [&](const auto& entry) {
             return entry.second.host || AddressOf(cluster_, entry.first)->port != 0;
           });
  });
  changed_.wait_for(lock, kDismissalWait, [&] {
    return std::ranges::none_of(
        seats_, [&](const auto& entry) { return entry.second.host ? entry.second.connected() : wait_for_latecomers; });
  });
}

}  // namespace halyard
