#include "host/roles.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/str_format.h"
#include "base/console.h"
#include "base/patience.h"
#include "base/text.h"
#include "chief/conduct.h"
#include "chief/interrupt.h"
#include "host/host.h"
#include "host/watch_flags.h"

namespace halyard {
namespace {

constexpr char kChiefHelp[] = R"(usage: halyard run|chief [--job=FILE] [--cluster=FILE] [--job_dir=DIR] [path=value ...]

Trains or tunes a job. The same command again resumes it.

  --job=FILE         the job; default: the cluster file's job_file
  --cluster=FILE     the cluster; default: TF_CONFIG, or else a local one that suits the job
  --job_dir=DIR      where results go; default: runs/<name>-<hash>
  --credential=FILE  the cluster's credential; default: HALYARD_CREDENTIAL or ~/.config/halyard/credential.pem
  --insecure         no TLS and no credential: anyone who can reach a role can join
  path=value         overrides a field of the job

%s

example: halyard run --job=examples/fashion_mlp.json training.epochs=5 optimizer.learning_rate=0.002)";

constexpr char kHostHelp[] =
    R"(usage: halyard ps|worker --cluster=FILE --index=N [--credential=FILE | --insecure] [--health=[HOST:]PORT]

Serves the cluster's chief until its job ends, and exits with the job's status. Start the roles in any order.

example: halyard worker --cluster=hosts.json --index=0)";

void PrepareProcess() {
  // A closed pipe must not kill a job.
  std::signal(SIGPIPE, SIG_IGN);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

absl::StatusOr<std::optional<proto::Cluster>> ClusterFromEnvironment() {
  const char* text = std::getenv("TF_CONFIG");
  if (text == nullptr || *text == '\0') return std::optional<proto::Cluster>();
  ASSIGN_OR_RETURN(Json json, In("TF_CONFIG", ParseJson(text)));
  // TensorFlow's way to say that there is no cluster.
  if (json == Json::object()) return std::optional<proto::Cluster>();
  return In("TF_CONFIG", ParseCluster(std::move(json), CallerFolder()));
}

absl::StatusOr<std::optional<proto::Cluster>> ClusterFrom(const Arguments& arguments) {
  if (arguments.Has("cluster")) return LoadCluster(*arguments.File("cluster"));
  return ClusterFromEnvironment();
}

absl::StatusOr<Security> SecurityFrom(const Arguments& arguments) {
  if (arguments.Has("insecure") && arguments.Has("credential")) {
    return BadInput("give --credential or --insecure, not both");
  }
  return Security{arguments.File("credential").value_or(DefaultCredentialFile()), arguments.Has("insecure")};
}

absl::StatusOr<Credential> AwaitCredential(const Security& security, const proto::Cluster& cluster) {
  if (security.insecure) return Credential();
  for (Patience patience(cluster.wait_seconds()); !Exists(security.credential_file); SleepSeconds(0.1)) {
    RETURN_IF_ERROR(patience.Check([&] {
      return absl::StrCat(
          "the credential, which the chief creates when it starts; unless the hosts share that folder, copy it with: "
          "scp -p ",
          AddressOf(cluster, {Role::kChief, 0})->host, ":.config/halyard/credential.pem ",
          ShellWord(security.credential_file.string()));
    }));
  }
  return ReadCredentialFile(security.credential_file);
}

absl::Status ServeAs(const Member& member, const proto::Cluster& cluster, const Security& security) {
  ASSIGN_OR_RETURN(const Address address, AddressOf(cluster, member));
  if (AddressOf(cluster, {Role::kChief, 0})->port == 0) {
    return BadInput(R"(this cluster has "launch": "local", so its chief starts the other roles; start only the chief)");
  }
  RETURN_IF_ERROR(In(member.Name(), CheckCanListen(address)));
  ASSIGN_OR_RETURN(const Credential credential, AwaitCredential(security, cluster));
  ASSIGN_OR_RETURN(const std::unique_ptr<Host> host, In(member.Name(), Host::Start(cluster, address, credential)));
  CatchInterrupts();
  // Ctrl-C reaches a launched role along with its chief, which still needs it.
  if (cluster.launch() == proto::Cluster::local) std::signal(SIGINT, SIG_IGN);
  return host->Serve(member);
}

// A launched child dies with its chief.
bool FollowParent(Role role, pid_t parent) {
  prctl(PR_SET_NAME, absl::StrCat("halyard-", RoleName(role)).c_str());
  return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

absl::Status RunHost(Role role, const Arguments& arguments) {
  if (!arguments.rest().empty()) {
    return BadInput("unexpected \"", arguments.rest()[0], "\"; only the chief reads the job");
  }
  ASSIGN_OR_RETURN(const std::optional<proto::Cluster> cluster, ClusterFrom(arguments));
  if (!cluster) return BadInput("give --cluster=FILE, or set TF_CONFIG");
  ASSIGN_OR_RETURN(std::optional<int> index, arguments.Number("index"));
  if (!index && cluster->task().type() == RoleName(role)) index = cluster->task().index();
  if (!index) return BadInput("give --index=N, this ", RoleName(role), "'s place in the cluster file, from 0");
  ASSIGN_OR_RETURN(const Security security, SecurityFrom(arguments));
  return ServeAs({role, *index}, *cluster, security);
}

std::string TrainCommand(const Arguments& arguments) {
  const char* workspace = std::getenv("BUILD_WORKSPACE_DIRECTORY");
  std::string command = "halyard run";
  if (workspace != nullptr) {
    command = (Path(workspace) == CallerFolder() ? "./bazelw" : ShellWord((Path(workspace) / "bazelw").string())) +
              " run //chief --";
  }
  if (arguments.Has("cluster")) command += " --cluster=" + ShellWord(*arguments.Text("cluster"));
  return command;
}

absl::Status RunChief(const Arguments& arguments) {
  ChiefOptions options = {.job_file = arguments.File("job"),
                          .job_folder = arguments.File("job_dir"),
                          .overrides = arguments.rest(),
                          .train_command = TrainCommand(arguments),
                          .in_process_hosts = ServeAllInProcess};
  ASSIGN_OR_RETURN(options.cluster, ClusterFrom(arguments));
  ASSIGN_OR_RETURN(options.security, SecurityFrom(arguments));
  ASSIGN_OR_RETURN(options.watch, WatchOptionsFrom(arguments));
  return ConductJob(options);
}

// Launchers give every role the same command line, so a host passes over the job's flags.
absl::Status RunAnyRole(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::optional<proto::Cluster> launcher, ClusterFromEnvironment());
  if (!launcher || !launcher->has_task()) return RunChief(arguments);
  ASSIGN_OR_RETURN(const Role role, In("TF_CONFIG: task.type", ParseRole(launcher->task().type())));
  if (role == Role::kChief) return RunChief(arguments);
  ASSIGN_OR_RETURN(const std::optional<proto::Cluster> cluster, ClusterFrom(arguments));
  ASSIGN_OR_RETURN(const Security security, SecurityFrom(arguments));
  return ServeAs({role, launcher->task().index()}, *cluster, security);
}

int JobCommand(const Words& words, absl::Status (*run)(const Arguments&)) {
  if (AsksForHelp(words)) return Help(absl::StrFormat(kChiefHelp, kWatchHelp));
  PrepareProcess();
  const absl::StatusOr<Arguments> arguments = Arguments::Parse(
      words, WithWatchFlags({"job", "cluster", "job_dir", "credential"}), WithWatchSwitches({"insecure"}));
  if (!arguments.ok()) return Conclude(arguments.status());
  const auto health = ServeHealth(*arguments);
  return Conclude(health.ok() ? run(*arguments) : health.status());
}

}  // namespace

int HostCommand(Role role, const Words& words) {
  if (AsksForHelp(words)) return Help(kHostHelp);
  PrepareProcess();
  const absl::StatusOr<Arguments> arguments =
      Arguments::Parse(words, {"cluster", "index", "credential", "parent", "health"}, {"insecure"});
  if (!arguments.ok()) return Conclude(arguments.status());
  const std::optional<int> parent = arguments->Number("parent").value_or(std::nullopt);
  if (parent && !FollowParent(role, *parent)) return 1;
  const auto health = ServeHealth(*arguments);
  return Conclude(health.ok() ? RunHost(role, *arguments) : health.status());
}

int ChiefCommand(const Words& words) {
  const absl::StatusOr<Role> launched = ParseRole(words.empty() ? "" : words[0]);
  if (launched.ok() && *launched != Role::kChief) return HostCommand(*launched, {words.begin() + 1, words.end()});
  return JobCommand(words, RunChief);
}

int RunCommand(const Words& words) { return JobCommand(words, RunAnyRole); }

}  // namespace halyard
