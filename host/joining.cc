#include "host/joining.h"

#include <csignal>

#include "base/console.h"
#include "base/patience.h"
#include "base/remote_name.h"
#include "base/text.h"
#include "chief/interrupt.h"
#include "host/discovery/directory.h"
#include "host/host.h"
#include "storage/remote/remote.h"

namespace halyard {
namespace {

absl::StatusOr<Credential> AwaitCredential(const Security& security, const std::string& chiefs_host,
                                           double wait_seconds) {
  if (security.insecure) return Credential();
  for (Patience patience(wait_seconds); !Exists(security.credential_file); SleepSeconds(0.1)) {
    RETURN_IF_ERROR(patience.Check([&] {
      return absl::StrCat(
          "the credential, which the chief creates when it starts; unless the hosts share that folder, copy it with: "
          "scp -p ",
          chiefs_host, ":.config/halyard/credential.pem ", ShellWord(security.credential_file.string()));
    }));
  }
  return ReadCredentialFile(security.credential_file);
}

// Kubeflow names its hosts <job>-worker-<index>.<domain>.
absl::StatusOr<Address> FirstWorkerBeside(Address own, int index) {
  const std::string suffix = absl::StrCat("-worker-", index);
  const size_t end = std::min(own.host.find('.'), own.host.size());
  if (!own.host.substr(0, end).ends_with(suffix)) {
    return BadInput("the cluster names no chief, worker 0 or ps, so worker ", index, " cannot find the others");
  }
  own.host.replace(end - suffix.size(), suffix.size(), "-worker-0");
  return own;
}

absl::StatusOr<Address> ChiefKnownToPs(const proto::Cluster& cluster, const Credential& credential) {
  std::vector<Address> ps;
  for (const Member& other : HostsOf(cluster)) {
    if (other.role == Role::kPs) ps.push_back(*AddressOf(cluster, other));
  }
  ASSIGN_OR_RETURN(const proto::Cluster whole, AskDirectories(ps, "a ps", "", credential, cluster.wait_seconds()));
  return AddressOf(whole, {Role::kChief, 0});
}

// A text field of a JSON file in a local or remote job folder. Empty if there is none.
absl::StatusOr<std::string> FieldIn(const Path& job_folder, const std::string& file, const std::string& field) {
  absl::StatusOr<std::string> text;
  if (IsRemote(job_folder.native())) {
    ASSIGN_OR_RETURN(const Remote remote, Remote::At(job_folder, CheckInterrupt));
    text = remote.Read(file);
    if (absl::IsInvalidArgument(text.status())) return text;
  } else {
    text = ReadFile(job_folder / file, kMaxJsonFileBytes);
  }
  return TextIn(ParseJson(text.value_or("")).value_or(Json()), field);
}

// Nothing if the job is done.
absl::StatusOr<std::optional<Address>> ChiefIn(const Path& job_folder, double wait_seconds) {
  for (Patience patience(wait_seconds);; SleepSeconds(IsRemote(job_folder.native()) ? 2 : 0.1)) {
    ASSIGN_OR_RETURN(const std::string address, FieldIn(job_folder, "chief.json", "address"));
    if (!address.empty()) return Address::Parse(address);
    ASSIGN_OR_RETURN(const std::string status, FieldIn(job_folder, "result.json", "status"));
    if (status == "done") return std::optional<Address>();
    RETURN_IF_ERROR(CheckInterrupt());
    RETURN_IF_ERROR(patience.Check([&] { return "a chief to start in " + job_folder.string(); }));
  }
}

absl::Status Serve(const Member& member, const proto::Cluster& cluster, const Address& address,
                   const Credential& credential, Host::Methods guests = {}) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Host> host,
                   In(member.Name(), Host::Start(cluster, address, credential, std::move(guests))));
  // Ctrl-C reaches a launched role along with its chief, which still needs it.
  if (cluster.launch() == proto::Cluster::local) std::signal(SIGINT, SIG_IGN);
  return host->Serve(member);
}

}  // namespace

absl::Status Join(const Member& member, const proto::Cluster& cluster, const Security& security,
                  const std::optional<Path>& job_folder) {
  const bool outside = member.role == Role::kEvaluator && member.index >= 0 && !AddressOf(cluster, member).ok();
  ASSIGN_OR_RETURN(const Address address, outside ? Address::Parse("localhost:0") : AddressOf(cluster, member));
  absl::StatusOr<Address> chief = AddressOf(cluster, {Role::kChief, 0});
  if (chief.ok() && chief->port == 0) {
    return BadInput(R"(this cluster has "launch": "local", so its chief starts the other roles; start only the chief)");
  }
  if (!chief.ok() && member.role == Role::kEvaluator && !job_folder) {
    return BadInput("the cluster names no chief, so an evaluator looks for it in the job folder; give --job_dir");
  }
  const bool names_chief = chief.ok();
  if (!names_chief && member.role == Role::kWorker && CountOf(cluster, Role::kPs) == 0) {
    ASSIGN_OR_RETURN(chief, FirstWorkerBeside(address, member.index));
  }
  RETURN_IF_ERROR(In(member.Name(), CheckCanListen(address)));
  ASSIGN_OR_RETURN(const Credential credential,
                   AwaitCredential(security, chief.ok() ? chief->host : "CHIEF", cluster.wait_seconds()));
  CatchInterrupts();
  Directory directory("");
  if (!chief.ok()) {
    if (member.role == Role::kPs) {
      ASSIGN_OR_RETURN(const proto::Cluster whole, directory.Await(address, credential, cluster.wait_seconds()));
      chief = AddressOf(whole, {Role::kChief, 0});
    } else if (member.role == Role::kWorker) {
      chief = ChiefKnownToPs(cluster, credential);
    } else {
      ASSIGN_OR_RETURN(const std::optional<Address> running, ChiefIn(*job_folder, cluster.wait_seconds()));
      if (!running) {
        Say("this job has already finished");
        return absl::OkStatus();
      }
      chief = *running;
    }
  }
  RETURN_IF_ERROR(chief.status());
  proto::Cluster view = cluster;
  if (!names_chief) {
    view.mutable_cluster()->add_chief(chief->Text());
    view.set_dynamic(true);
  }
  return Serve(member, view, address, credential, {{kDirectoryMethod, directory.Handler()}});
}

absl::Status JoinAsRank(const Rank& rank, const Address& chief, const Security& security, double wait_seconds) {
  ASSIGN_OR_RETURN(const Credential credential, AwaitCredential(security, chief.host, wait_seconds));
  CatchInterrupts();
  ASSIGN_OR_RETURN(const proto::Cluster cluster,
                   AskDirectories({chief}, "the chief", rank.launch, credential, wait_seconds));
  const std::vector<Member> members = ProcessesOf(cluster);
  if (members.size() != rank.count) {
    return BadInput("the chief at ", chief.Text(), " has ", Count(members.size(), "rank"), ", and this launch ",
                    rank.count);
  }
  ASSIGN_OR_RETURN(const Address address, AddressOf(cluster, members[rank.index]));
  return Serve(members[rank.index], cluster, address, credential);
}

}  // namespace halyard
