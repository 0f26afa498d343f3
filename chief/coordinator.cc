#include "chief/coordinator.h"

#include <unistd.h>

#include "base/console.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/sleep.h"

namespace halyard {

absl::StatusOr<Credential> Security::Establish() const {
  if (insecure) return Credential();
  RETURN_IF_ERROR(CreateCredentialFile(credential_file));
  return ReadCredentialFile(credential_file);
}

Coordinator::Coordinator(proto::Cluster cluster, Security security, Credential credential)
    : cluster_(std::move(cluster)),
      security_(std::move(security)),
      credential_(std::move(credential)),
      incarnation_(UniqueId()),
      roster_(cluster_, [this](const HostHandle& host) { OnRosterChange(host); }),
      watch_(cluster_, roster_) {}

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Listen(proto::Cluster cluster, const Security& security,
                                                                 std::map<const char*, StreamServer::Handler> guests) {
  ASSIGN_OR_RETURN(const Credential credential, security.Establish());
  ASSIGN_OR_RETURN(Address address, AddressOf(cluster, {Role::kChief, 0}));
  auto coordinator = std::make_unique<Coordinator>(std::move(cluster), security, credential);
  Coordinator* self = coordinator.get();
  std::map<const char*, StreamServer::Handler> methods = std::move(guests);
  methods[kAttachMethod] = [self](Stream& stream) { return self->roster_.Attach(stream); };
  methods[kDataMethod] = [self](Stream& stream) { return self->SendData(stream); };
  methods[kAskMethod] = [self](Stream& stream) {
    return AnswerCaller(stream, self->incarnation_,
                        [self](const Json& request) { return self->watch_.Answer(request); });
  };
  ASSIGN_OR_RETURN(self->server_, In("the chief", StreamServer::Start(address, credential, methods)));
  address.port = self->server_->port();
  self->cluster_.mutable_cluster()->set_chief(0, address.Text());
  const auto share_data = [self](const proto::LocalRequest& request, Descriptor) -> absl::StatusOr<Descriptor> {
    ASSIGN_OR_RETURN(const Dataset* dataset, self->FindData(request.dataset_fingerprint()));
    return dataset->descriptor().Duplicate();
  };
  ASSIGN_OR_RETURN(self->local_server_, LocalServer::Start(self->incarnation_, share_data));
  self->doorman_ = std::jthread([self](const std::stop_token& stop) { self->ReportStrangers(stop); });
  return coordinator;
}

absl::Status Coordinator::Show(const WatchOptions& options) { return watch_.Start(options); }

void Coordinator::EndJob() { watch_.EndJob(); }

absl::Status Coordinator::Launch(const InProcessHosts& in_process) {
  if (cluster_.launch() != proto::Cluster::local) return absl::OkStatus();
  if (cluster_.transport() == proto::Cluster::in_process) {
    in_process_hosts_ = std::jthread([=, this] { roster_.Abandon(in_process(cluster_, credential_)); });
    return absl::OkStatus();
  }
  for (const Member& member : HostsOf(cluster_)) {
    RETURN_IF_ERROR(In(member.Name(), CheckCanListen(*AddressOf(cluster_, member))));
  }
  const std::string flag = security_.insecure ? "--insecure" : "--credential=" + security_.credential_file.string();
  const std::lock_guard lock(mutex_);
  launcher_ = std::make_unique<Launcher>(cluster_, std::vector{flag}, roster_);
  return absl::OkStatus();
}

void Coordinator::ReportStrangers(const std::stop_token& stop) const {
  constexpr double kQuietSeconds = 15;
  std::optional<Stopwatch> since_report;
  for (int64_t reported = 0; SleepUnlessStopped(stop, 0.1);) {
    if (FailedHandshakes() == reported || (since_report && since_report->Seconds() < kQuietSeconds)) continue;
    reported = FailedHandshakes();
    since_report.emplace();
    Warn(absl::StrCat("refused a connection without this cluster's credential; if it is one of its roles, copy ",
                      credential_.file.string(), " to that host, and do not give it --insecure"));
  }
}

void Coordinator::BeginJob(const Path& job_folder, const std::string& name) {
  roster_.BeginJob(name);
  watch_.BeginJob(job_folder, name,
                  {*AddressOf(cluster_, {Role::kChief, 0}), HostName(), incarnation_, credential_.file});
  const std::lock_guard lock(mutex_);
  job_folder_ = job_folder;
}

absl::StatusOr<ChiefContext> Coordinator::Assemble(JobData data, bool some_will_do) {
  {
    const std::lock_guard lock(mutex_);
    data_ = std::move(data);
  }
  RETURN_IF_ERROR(roster_.WaitForHosts(some_will_do));
  watch_.BeginWork();
  const std::lock_guard lock(mutex_);
  WriteRoles();
  return ChiefContext{cluster_, roster_, *data_, watch_.live(), incarnation_};
}

void Coordinator::Dismiss(const absl::Status& status) {
  if (launcher_) launcher_->StopRestarting();
  roster_.Dismiss(status,
                  /*wait_for_latecomers=*/cluster_.launch() != proto::Cluster::local || in_process_hosts_.joinable());
  // While the server is still up, so that a child that is just starting hears the status and does not report a loss.
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Launcher> launcher = std::move(launcher_);
  lock.unlock();
}

absl::StatusOr<const Dataset*> Coordinator::FindData(const std::string& fingerprint) {
  const std::lock_guard lock(mutex_);
  const Dataset* dataset = data_ ? data_->Find(fingerprint) : nullptr;
  if (dataset == nullptr) return Failure("the chief has no such data");
  return dataset;
}

absl::Status Coordinator::SendData(Stream& stream) {
  proto::DataRequest request;
  RETURN_IF_ERROR(stream.Receive(request));
  ASSIGN_OR_RETURN(const Dataset* dataset, FindData(request.fingerprint()));
  return dataset->ForEachPiece(
      kPayloadBytes, [&](absl::string_view piece) { return stream.Send(request, std::as_bytes(std::span(piece))); });
}

void Coordinator::OnRosterChange(const HostHandle& host) {
  const int64_t change = ++roster_changes_;
  const std::lock_guard lock(mutex_);
  if (launcher_) launcher_->Note(host.member(), host.hello().pid(), host.lost());
  // Hosts that arrive together share one write, since each write lists them all.
  if (change > changes_written_) WriteRoles();
}

void Coordinator::WriteRoles() {
  if (!data_) return;
  changes_written_ = roster_changes_;
  Json roles = Json::array({{{"role", "chief"}, {"index", 0}, {"host", HostName()}, {"pid", getpid()}}});
  for (const auto& host : roster_.Present()) {
    const proto::Hello& hello = host->hello();
    roles.push_back(
        {{"role", hello.role()}, {"index", hello.index()}, {"host", hello.host_name()}, {"pid", hello.pid()}});
  }
  const absl::Status written = WriteJsonFile(*job_folder_ / "roles.json", roles, Durability::kProcessCrash);
  if (!written.ok()) Warn(absl::StrCat("warning: ", written.message()));
}

}  // namespace halyard
