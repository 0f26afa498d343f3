#include "host/roles.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <csignal>

#include "absl/strings/str_format.h"
#include "base/environment.h"
#include "base/text.h"
#include "chief/sizing.h"
#include "host/joining.h"
#include "host/leading.h"
#include "host/watch_flags.h"
#include "rpc/stream.h"

namespace halyard {
namespace {

constexpr char kChiefHelp[] = R"(usage: halyard run|chief [--job=FILE] [--cluster=FILE] [--job_dir=DIR] [path=value ...]

Trains or tunes a job. The same command again resumes it. `run` takes the role that TF_CONFIG names, or that of its
rank under srun or mpirun.

  --job=FILE         the job; default: the cluster file's job_file
  --cluster=FILE     the cluster; default: TF_CONFIG, or else a local one that suits the job
  --job_dir=DIR      where results go, also s3://, gs://, hdfs:// or REMOTE:; default: runs/<name>-<hash>
  --rank=N           for `run`: which of the cluster's roles this is, counting the chief, the ps and the workers
  --wait_seconds=N   how long a role waits for another; default: 300
  --credential=FILE  the cluster's credential; default: HALYARD_CREDENTIAL or ~/.config/halyard/credential.pem
  --insecure         no TLS and no credential: anyone who can reach a role can join
  path=value         overrides a field of the job

%s

example: halyard run --job=examples/fashion_mlp.json training.epochs=5 optimizer.learning_rate=0.002)";

constexpr char kHostHelp[] =
    R"(usage: halyard ps|worker|evaluator --cluster=FILE --index=N [--credential=FILE | --insecure]
                                   [--wait_seconds=N] [--health=[HOST:]PORT]

Serves the cluster's chief until its job ends, and exits with the job's status. Start the roles in any order. An
evaluator scores checkpoints while training goes on, and can find the chief by --job_dir=DIR instead.

example: halyard worker --cluster=hosts.json --index=0)";

void PrepareProcess() {
  // A closed pipe must not kill a job.
  std::signal(SIGPIPE, SIG_IGN);
  // gRPC's own resolver knows no name service but DNS, and waits for that even for a name in /etc/hosts.
  setenv("GRPC_DNS_RESOLVER", "native", /*replace=*/0);
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

// What the flags and the environment say of this process's cluster.
struct Setting {
  // From --cluster, or else TF_CONFIG.
  std::optional<proto::Cluster> cluster;
  // From TF_CONFIG.
  std::optional<Member> task;
  std::optional<Path> job_folder;
  double wait_seconds = 0;
  Security security;
};

absl::StatusOr<Setting> SettingFrom(const Arguments& arguments) {
  if (arguments.Has("insecure") && arguments.Has("credential")) {
    return BadInput("give --credential or --insecure, not both");
  }
  Setting setting = {
      .job_folder = arguments.File("job_dir"),
      .security = {arguments.File("credential").value_or(DefaultCredentialFile()), arguments.Has("insecure")}};
  proto::Cluster cluster;
  if (const std::string text = EnvironmentVariable("TF_CONFIG"); !text.empty()) {
    ASSIGN_OR_RETURN(cluster, In("TF_CONFIG", ParseTfConfig(text, CallerFolder())));
  }
  if (cluster.has_task()) {
    ASSIGN_OR_RETURN(const Role role, In("TF_CONFIG: task.type", ParseRole(cluster.task().type())));
    setting.task = {role, cluster.task().index()};
  }
  if (!setting.job_folder && cluster.has_model_dir()) setting.job_folder = cluster.model_dir();
  if (arguments.Has("cluster")) {
    ASSIGN_OR_RETURN(cluster, LoadCluster(*arguments.File("cluster")));
    if (!setting.job_folder && cluster.has_model_dir()) setting.job_folder = cluster.model_dir();
  }
  ASSIGN_OR_RETURN(const std::optional<int> wait, arguments.Number("wait_seconds"));
  if (wait && *wait <= 0) return BadInput("--wait_seconds must be more than 0");
  if (wait) cluster.set_wait_seconds(std::min(*wait, 10'000'000));
  setting.wait_seconds = cluster.wait_seconds();
  ExpectPeers(cluster.dynamic() ? INT_MAX : ProcessesOf(cluster).size());
  if (!ProcessesOf(cluster).empty() || cluster.dynamic() || (setting.task && setting.task->role == Role::kEvaluator)) {
    setting.cluster = std::move(cluster);
  } else if (const std::optional<Member> task = std::exchange(setting.task, {});
             task && (task->role == Role::kPs || task->index > 0)) {
    return BadInput("TF_CONFIG: this process is ", task->Name(), ", but there is no cluster");
  }
  return setting;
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

absl::StatusOr<ChiefOptions> ChiefOptionsFrom(const Arguments& arguments, const Setting& setting) {
  if (setting.cluster && CountOf(*setting.cluster, Role::kChief) == 0) {
    return BadInput(
        "the cluster has no address for a chief or for worker 0; under Kubeflow's enableDynamicWorker, leave "
        "out the Chief or Master replica, and worker 0 leads");
  }
  ChiefOptions options = {.cluster = setting.cluster,
                          .wait_seconds = setting.wait_seconds,
                          .job_folder = setting.job_folder,
                          .security = setting.security,
                          .train_command = TrainCommand(arguments)};
  ASSIGN_OR_RETURN(options.watch, WatchOptionsFrom(arguments));
  return options;
}

absl::Status RunAs(const Member& member, const Arguments& arguments, const Setting& setting) {
  if (setting.cluster && !Leads(*setting.cluster, member)) {
    return Join(member, *setting.cluster, setting.security, setting.job_folder);
  }
  if (member.role == Role::kChief && member.index != 0) return BadInput("a cluster has one chief, whose index is 0");
  ASSIGN_OR_RETURN(ChiefOptions options, ChiefOptionsFrom(arguments, setting));
  return Lead(std::move(options), ReadJob(arguments.File("job"), setting.cluster, arguments.rest()), "");
}

absl::Status RunChief(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Setting setting, SettingFrom(arguments));
  return RunAs({Role::kChief, 0}, arguments, setting);
}

absl::Status RunHost(Role role, const Arguments& arguments) {
  if (!arguments.rest().empty()) {
    return BadInput("unexpected \"", arguments.rest()[0], "\"; only the chief reads the job");
  }
  ASSIGN_OR_RETURN(Setting setting, SettingFrom(arguments));
  ASSIGN_OR_RETURN(std::optional<int> index, arguments.Number("index"));
  if (!index && setting.task && setting.task->role == role) index = setting.task->index;
  if (role == Role::kEvaluator) {
    if (!setting.cluster) setting.cluster.emplace().set_wait_seconds(setting.wait_seconds);
    index = index.value_or(0);
  }
  if (!setting.cluster) return BadInput("give --cluster=FILE, or set TF_CONFIG");
  if (!index) return BadInput("give --index=N, this ", RoleName(role), "'s place in the cluster file, from 0");
  // Or `top` would list it as "exe", the last part of the path that started it.
  if (setting.cluster->launch() == proto::Cluster::local)
    prctl(PR_SET_NAME, absl::StrCat("halyard-", RoleName(role)).c_str());
  return RunAs({role, *index}, arguments, setting);
}

// `ranks` is how many the launcher started, if it says.
absl::Status RunListedRank(int rank, std::optional<int> ranks, const Arguments& arguments, const Setting& setting) {
  if (setting.cluster->launch() == proto::Cluster::local) {
    return BadInput(R"(the cluster has "launch": "local", so each rank would start all of it; leave out --cluster)");
  }
  const std::vector<Member> members = ProcessesOf(*setting.cluster);
  if (rank < 0 || rank >= members.size() || (ranks && *ranks != members.size())) {
    return BadInput("the cluster needs ranks 0 to ", static_cast<int>(members.size()) - 1, ", but this is rank ", rank,
                    ranks ? absl::StrCat(" of ", *ranks) : "");
  }
  return RunAs(members[rank], arguments, setting);
}

absl::Status RunRank(const Rank& rank, const Arguments& arguments, const Setting& setting) {
  ExpectPeers(rank.count);
  ASSIGN_OR_RETURN(const Address chief, AgreeOnChief(rank, setting.wait_seconds));
  if (rank.index > 0) return JoinAsRank(rank, chief, setting.security, setting.wait_seconds);
  ASSIGN_OR_RETURN(ChiefOptions options, ChiefOptionsFrom(arguments, setting));
  const absl::StatusOr<proto::Job> job = ReadJob(arguments.File("job"), std::nullopt, arguments.rest());
  // The other ranks must join to hear of a bad job.
  options.cluster = ClusterOfRanks(job.value_or(proto::Job()), rank.count, chief);
  options.cluster->set_wait_seconds(setting.wait_seconds);
  return Lead(std::move(options), job, rank.launch);
}

// Launchers give every role the same command line, so a host passes over the job's flags.
absl::Status RunAnyRole(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Setting setting, SettingFrom(arguments));
  ASSIGN_OR_RETURN(const std::optional<int> given, arguments.Number("rank"));
  if (given && !setting.cluster) return BadInput("--rank picks a role of a cluster; give --cluster=FILE");
  if (given) return RunListedRank(*given, std::nullopt, arguments, setting);
  if (setting.task) return RunAs(*setting.task, arguments, setting);
  ASSIGN_OR_RETURN(const std::optional<Rank> rank, RankFromEnvironment());
  if (!rank) return RunAs({Role::kChief, 0}, arguments, setting);
  return setting.cluster ? RunListedRank(rank->index, rank->count, arguments, setting)
                         : RunRank(*rank, arguments, setting);
}

int JobCommand(const Words& words, Words flags, absl::Status (*run)(const Arguments&)) {
  if (AsksForHelp(words)) return Help(absl::StrFormat(kChiefHelp, kWatchHelp));
  PrepareProcess();
  flags.insert(flags.end(), {"job", "cluster", "job_dir", "credential", "wait_seconds"});
  const absl::StatusOr<Arguments> arguments =
      Arguments::Parse(words, WithWatchFlags(flags), WithWatchSwitches({"insecure"}));
  if (!arguments.ok()) return Conclude(arguments.status());
  const auto health = ServeHealth(*arguments);
  return Conclude(health.ok() ? run(*arguments) : health.status());
}

}  // namespace

int HostCommand(Role role, const Words& words) {
  if (AsksForHelp(words)) return Help(kHostHelp);
  PrepareProcess();
  const absl::StatusOr<Arguments> arguments =
      Arguments::Parse(words, {"cluster", "index", "credential", "job_dir", "wait_seconds", "health"}, {"insecure"});
  if (!arguments.ok()) return Conclude(arguments.status());
  const auto health = ServeHealth(*arguments);
  return Conclude(health.ok() ? RunHost(role, *arguments) : health.status());
}

int ChiefCommand(const Words& words) {
  const absl::StatusOr<Role> launched = ParseRole(words.empty() ? "" : words[0]);
  if (launched.ok() && *launched != Role::kChief) return HostCommand(*launched, {words.begin() + 1, words.end()});
  return JobCommand(words, {}, RunChief);
}

int RunCommand(const Words& words) { return JobCommand(words, {"rank"}, RunAnyRole); }

}  // namespace halyard
