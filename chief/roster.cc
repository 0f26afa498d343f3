#include "chief/roster.h"

#include <algorithm>
#include <climits>

#include "base/console.h"
#include "base/patience.h"
#include "base/text.h"
#include "chief/interrupt.h"
#include "chief/listing.h"
#include "rpc/outcome.h"

namespace halyard {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(50);
// How long a lost host has to come back before a topology does without it.
constexpr double kGraceSeconds = 5;
constexpr auto kDismissalWait = std::chrono::seconds(2);

proto::Command ExitWith(const absl::Status& status) {
  proto::Command command;
  *command.mutable_exit() = ToOutcome(status);
  return command;
}

}  // namespace

absl::StatusOr<Member> Roster::Identify(const proto::Hello& hello) const {
  if (hello.protocol_version() != kProtocolVersion) {
    return BadInput("the chief speaks protocol ", kProtocolVersion, " and this role ", hello.protocol_version(),
                    "; run the same Halyard on every host");
  }
  ASSIGN_OR_RETURN(const Role role, ParseRole(hello.role()));
  const Member member = {role, hello.index()};
  const absl::StatusOr<Address> address = AddressOf(cluster_, member);
  if (role == Role::kChief || !address.ok() || (address->port != 0 && address->port != hello.port())) {
    return BadInput("the chief's cluster has no ", member.Name(), " on port ", hello.port(),
                    "; give every role the same cluster file");
  }
  return member;
}

absl::Status Roster::Attach(Stream& stream) {
  proto::Hello hello;
  RETURN_IF_ERROR(stream.Receive(hello));
  const absl::StatusOr<Member> member = Identify(hello);
  if (!member.ok()) {
    Warn(absl::StrCat("refused a role from ", hello.host_name(), ": ", member.status().message()));
    return stream.Send(ExitWith(member.status()));
  }
  // An empty command tells the host that it is in.
  RETURN_IF_ERROR(stream.Send(proto::Command()));
  const auto host = std::make_shared<HostHandle>(*member, *AddressOf(cluster_, *member), hello, stream);
  std::unique_lock lock(mutex_);
  // A quick restart can arrive before the old connection is known to be dead.
  if (const auto replaced = std::exchange(seats_[*member].host, host)) replaced->Disconnect();
  const std::optional<absl::Status> dismissal = dismissal_;
  lock.unlock();
  if (dismissal) host->Send(ExitWith(*dismissal));
  const auto announce = [&] {
    lock.lock();
    const bool dismissed = dismissal_.has_value();
    changed_.notify_all();
    lock.unlock();
    if (!dismissed) listener_(*host);
  };
  announce();
  host->Serve();
  announce();
  return absl::OkStatus();
}

Hosts Roster::Present() const {
  const std::lock_guard lock(mutex_);
  Hosts hosts;
  for (const auto& [member, seat] : seats_) {
    if (seat.present()) hosts.push_back(seat.host);
  }
  return hosts;
}

std::string Roster::DescribeAbsent() const {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> names;
  for (const Member& member : HostsOf(cluster_)) {
    const auto seat = seats_.find(member);
    if (seat != seats_.end() && seat->second.present()) continue;
    names.push_back(
        absl::StrCat(member.Name(), " at ", AddressOf(cluster_, member)->Text(),
                     seat == seats_.end() ? " (not started, or without the chief's credential)" : " (lost)"));
  }
  return Listing(std::move(names), kMostNamed, ", ");
}

absl::Status Roster::WaitForEveryone() {
  Patience patience(cluster_.wait_seconds());
  const auto everyone = std::ssize(HostsOf(cluster_));
  std::unique_lock lock(mutex_);
  while (std::ranges::count_if(seats_, [](const auto& seat) { return seat.second.present(); }) < everyone) {
    RETURN_IF_ERROR(abandoned_);
    RETURN_IF_ERROR(CheckInterrupt());
    RETURN_IF_ERROR(patience.Check([&] { return DescribeAbsent(); }));
    changed_.wait_for(lock, kPollInterval);
  }
  return absl::OkStatus();
}

Hosts Roster::LeastBusy(Role role, int most_topologies) const {
  Hosts hosts;
  for (const auto& [member, seat] : seats_) {
    if (member.role == role && seat.present() && seat.topologies <= most_topologies) hosts.push_back(seat.host);
  }
  std::ranges::stable_sort(hosts, {}, [&](const auto& host) { return seats_.at(host->member()).topologies; });
  return hosts;
}

absl::StatusOr<Placement> Roster::Acquire(const proto::Topology& topology, int trials_per_worker) {
  const int ps = topology.ps();
  const int workers = topology.workers();
  Patience patience(cluster_.wait_seconds());
  std::unique_lock lock(mutex_);
  for (;; changed_.wait_for(lock, kPollInterval)) {
    RETURN_IF_ERROR(abandoned_);
    RETURN_IF_ERROR(CheckInterrupt());
    Placement placement = {LeastBusy(Role::kPs, INT_MAX), LeastBusy(Role::kWorker, trials_per_worker - 1)};
    const int ps_present = std::min<int>(ps, placement.ps.size());
    const int workers_present = std::min<int>(workers, LeastBusy(Role::kWorker, INT_MAX).size());
    const bool short_handed = ps_present < ps || workers_present < workers;
    if (short_handed && (patience.seconds() < kGraceSeconds || workers_present == 0 || (ps > 0 && ps_present == 0))) {
      RETURN_IF_ERROR(patience.Check([&] { return DescribeAbsent(); }));
      continue;
    }
    // Other topologies hold the rest. Their own waits are bounded, so this one is too.
    if (placement.workers.size() < workers_present) continue;
    if (short_handed) {
      Warn(absl::StrCat("going on with ", Count(ps_present, "ps"), " and ", Count(workers_present, "worker"),
                        ", without ", DescribeAbsent()));
    }
    placement.ps.resize(ps_present);
    placement.workers.resize(workers_present);
    ASSIGN_OR_RETURN(placement.gpus, gpus_.Grant(placement.workers, topology.gpus_per_worker()));
    for (const Hosts* hosts : {&placement.ps, &placement.workers}) {
      for (const auto& host : *hosts) ++seats_[host->member()].topologies;
    }
    return placement;
  }
}

void Roster::Release(const Placement& placement) {
  const std::lock_guard lock(mutex_);
  for (const Hosts* hosts : {&placement.ps, &placement.workers}) {
    for (const auto& host : *hosts) --seats_[host->member()].topologies;
  }
  gpus_.Release(placement.gpus);
  changed_.notify_all();
}

void Roster::Abandon(const absl::Status& cause) {
  const std::lock_guard lock(mutex_);
  abandoned_.Update(cause);
  changed_.notify_all();
}

void Roster::Dismiss(const absl::Status& status, bool wait_for_latecomers) {
  std::unique_lock lock(mutex_);
  dismissal_ = status;
  lock.unlock();
  for (const auto& host : Present()) host->Send(ExitWith(status));
  lock.lock();
  const size_t expected = wait_for_latecomers ? HostsOf(cluster_).size() : 0;
  changed_.wait_for(lock, kDismissalWait, [&] {
    return seats_.size() >= expected &&
           std::ranges::none_of(seats_, [](const auto& seat) { return seat.second.present(); });
  });
}

}  // namespace halyard
