#include "host/host.h"

#include <sched.h>
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "base/console.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/patience.h"
#include "base/sleep.h"
#include "chief/interrupt.h"
#include "host/discovery/own_address.h"
#include "host/task_table.h"
#include "rpc/health.h"
#include "rpc/outcome.h"
#include "worker/devices.h"

namespace halyard {
namespace {

constexpr double kRedialSeconds = 0.1;

std::string Advice(const absl::Status& failure) {
  const std::string cause(failure.message());
  return absl::StrContains(cause, "Socket closed") || absl::StrContains(cause, "andshake")
             ? cause + "; if it is running, give --insecure to all roles or to none"
             : cause;
}

std::string CoreSet() {
  cpu_set_t mask = {};
  sched_getaffinity(0, sizeof mask, &mask);
  return Hex(StableHash({reinterpret_cast<const char*>(&mask), sizeof mask}));
}

}  // namespace

Host::Host(const proto::Cluster& cluster, const Address& chief, const Credential& credential)
    : cluster_(cluster), chief_(chief), credential_(credential), incarnation_(UniqueId()), data_(chief_, credential) {}

absl::Status Host::Offer(Methods& methods) {
  methods[kLinkMethod] = [this](Stream& stream) { return shards_.ServeStream(stream); };
  ASSIGN_OR_RETURN(local_server_,
                   LocalServer::Start(incarnation_, [this](const auto& request, const Descriptor& segment) {
                     return shards_.ServeSharedMemory(request.join(), segment);
                   }));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Host>> Host::Start(const proto::Cluster& cluster, const Address& address,
                                                  const Credential& credential, Methods guests) {
  ASSIGN_OR_RETURN(const Address chief, AddressOf(cluster, {Role::kChief, 0}));
  auto host = std::make_unique<Host>(cluster, chief, credential);
  RETURN_IF_ERROR(host->Offer(guests));
  ASSIGN_OR_RETURN(host->server_, StreamServer::Start(address, credential, guests));
  return host;
}

absl::StatusOr<std::unique_ptr<Host>> Host::StartInChief(const proto::Cluster& cluster, const Credential& credential,
                                                         Methods& chiefs) {
  ASSIGN_OR_RETURN(Address chief, AddressOf(cluster, {Role::kChief, 0}));
  // A pod cannot always reach itself by the name of its service.
  if (!chief.IsLoopback()) chief.host = "localhost";
  auto host = std::make_unique<Host>(cluster, chief, credential);
  RETURN_IF_ERROR(host->Offer(chiefs));
  return host;
}

proto::Hello Host::HelloAs(const Member& member) const {
  proto::Hello hello;
  hello.set_protocol_version(kProtocolVersion);
  hello.set_role(std::string(RoleName(member.role)));
  hello.set_index(member.index);
  hello.set_incarnation(incarnation_);
  if (!cluster_.dynamic()) hello.set_cluster(Fingerprint(cluster_));
  // Nobody else connects to an evaluator, so it needs no address.
  const Address listed = AddressOf(cluster_, member).value_or(Address{"localhost", 0});
  hello.set_host(listed.IsUnknown() ? OwnHostTowards(chief_) : listed.host);
  // Members that share this process share its server, whatever ports the cluster file gives them.
  hello.set_port(listed.port != 0 ? listed.port : server_->port());
  hello.set_host_name(HostName());
  hello.set_pid(getpid());
  hello.set_machine(MachineId());
  hello.set_cores(UsableCores());
  hello.set_core_set(CoreSet());
  hello.set_memory_bytes(UsableMemoryBytes());
  if (member.role != Role::kPs) ListGpus(hello);
  return hello;
}

absl::Status Host::Serve(const Member& member, const std::stop_token& stop) {
  const bool launched = cluster_.launch() == proto::Cluster::local;
  proto::Hello hello = HelloAs(member);
  for (Patience patience(cluster_.wait_seconds());; SleepSeconds(InChiefsProcess() ? 0.005 : kRedialSeconds)) {
    const std::unique_ptr<Stream> chief = Stream::Dial(chief_, credential_, kAttachMethod);
    chief->Send(hello).IgnoreError();
    proto::Command welcome;
    absl::Status reached = chief->Receive(welcome);
    if (welcome.has_exit()) return FromOutcome(welcome.exit());
    if (reached.ok()) {
      if (!launched && !InChiefsProcess()) Say(absl::StrCat(member.Name(), " joined the chief at ", chief_.Text()));
      // A launched role shares its chief's terminal, where the job's error is already shown.
      if (const std::optional<absl::Status> status = Obey(*chief, hello)) {
        if (launched) return absl::OkStatus();
        return absl::IsCancelled(*status) ? *status : In("the job ended", *status);
      }
      reached = Lost("the connection broke");
      patience = Patience(cluster_.wait_seconds(), /*quiet_seconds=*/0);
    }
    if (launched) return In("lost the chief", reached);
    if (!CheckInterrupt().ok() || stop.stop_requested()) return absl::CancelledError("interrupted");
    if (absl::IsUnauthenticated(reached)) {
      // This end hung up first, so the chief noticed nothing. It does notice, and reports, a call without TLS.
      Stream::Dial(chief_, Credential(), kAttachMethod)->Receive(welcome).IgnoreError();
      return BadInput("the chief at ", chief_.Text(), " has another credential; replace ", credential_.file.string(),
                      " with a copy of the chief's");
    }
    RETURN_IF_ERROR(
        patience.Check([&] { return absl::StrCat("the chief at ", chief_.Text(), " (", Advice(reached), ")"); }));
  }
}

void Host::AskToLeaveOnSignal(const std::stop_token& stop, Stream& chief,
                              const std::function<void(const proto::Reply&)>& send) const {
  while (CheckInterrupt().ok()) {
    if (!SleepUnlessStopped(stop, kRedialSeconds)) return;
  }
  proto::Reply notice;
  notice.set_leaving(true);
  send(notice);
  if (SleepUnlessStopped(stop, cluster_.wait_seconds())) chief.Cancel();
}

std::optional<absl::Status> Host::Obey(Stream& chief, proto::Hello& hello) {
  std::mutex sending;
  const TaskTable::ReplySink send = [&](const proto::Reply& reply) {
    const std::lock_guard lock(sending);
    chief.Send(reply).IgnoreError();
  };
  TaskTable tasks({.credential = credential_, .incarnation = incarnation_, .shards = &shards_}, data_, send);
  const std::jthread listener([&](const std::stop_token& stop) {
    if (!InChiefsProcess()) AskToLeaveOnSignal(stop, chief, send);
  });
  SetReady(true);
  const absl::Cleanup unready = [] { SetReady(false); };
  // The chief is not kept waiting while the tasks end.
  const absl::Cleanup hang_up = [&] { chief.Cancel(); };
  for (proto::Command command; chief.Receive(command).ok();) {
    if (command.has_exit()) return FromOutcome(command.exit());
    if (command.has_job()) {
      hello.set_job(command.job());
    } else if (command.has_news()) {
      if (cluster_.launch() != proto::Cluster::local) Say(command.news());
    } else {
      tasks.Execute(std::exchange(command, {}));
    }
  }
  return std::nullopt;
}

absl::Status ServeAllInProcess(const proto::Cluster& cluster, const Credential& credential) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Host> host, Host::Start(cluster, {"localhost", 0}, credential));
  std::vector<std::jthread> members;
  for (const Member& member : HostsOf(cluster)) {
    members.emplace_back([&, member] { host->Serve(member).IgnoreError(); });
  }
  return absl::OkStatus();
}

}  // namespace halyard
