#include "tools/launch/ssh.h"

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/console.h"
#include "base/text.h"
#include "chief/conduct.h"
#include "chief/interrupt.h"
#include "chief/sizing.h"
#include "host/watch_flags.h"
#include "job/proto_json.h"
#include "tools/launch/ssh_role.h"
#include "tools/launch/ssh_session.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard launch ssh --cluster=FILE [--job=FILE] [--job_dir=DIR] [path=value ...]

Starts the cluster's roles on their hosts, brings them the job and the credential, shows their output, and restarts a
ps or worker that dies. It exits with the job's status. The job's paths are those of the chief's host.

  --ssh=COMMAND      how to log in without a password; default: ssh
  --halyard=PATH     the program on the hosts; default: this one's path, or else halyard on their PATH
  --env=NAME,...     environment variables to pass on
  --credential=FILE  default: HALYARD_CREDENTIAL or ~/.config/halyard/credential.pem, which is made if need be

The chief also gets --dashboard, --trace, --mlflow and --metrics.

example: halyard launch ssh --cluster=hosts.json --job=job.json --ssh='ssh -l trainer')";

constexpr double kPollSeconds = 0.02;
// For a role to end after the chief, or the chief after a role that it has dismissed.
constexpr double kPartingSeconds = 10;
constexpr double kLongestRestartDelay = 30;
constexpr int kBadInputStatus = 2;
// Above it are the statuses of a signal, and ssh's own 255.
constexpr int kLastOwnStatus = 128;

// One process of the cluster, through all its restarts.
struct Post {
  Member member;
  std::string host;
  Words command;
  std::string orders;
  std::unique_ptr<SshSession> session;
  bool has_run = false;
  // How it ended, if it is not to be restarted.
  std::optional<int> status;
  Stopwatch since_change;
  double restart_delay = 0;

  std::string Name() const { return absl::StrCat(member.Name(), " on ", host); }
};

Words CommandFor(const Arguments& arguments, absl::string_view host) {
  Words command = absl::StrSplit(arguments.Text("ssh").value_or("ssh"), ' ', absl::SkipEmpty());
  std::error_code unreadable;
  const std::string own = std::filesystem::read_symlink("/proc/self/exe", unreadable);
  const std::string script = absl::StrCat(arguments.Has("halyard") ? "" : R"([ -x "$1" ] || set halyard; )",
                                          R"(exec "$1" launch )", kSshRoleWord);
  // ssh takes the first value of an option, so the user's own come first. The login shell may be any.
  command.insert(command.end(), {"-T", "-oBatchMode=yes", "-oConnectTimeout=20", "-oServerAliveInterval=15", "--",
                                 std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]")),
                                 absl::StrCat("exec sh -c ", ShellWord(script), " sh ",
                                              ShellWord(arguments.Text("halyard").value_or(own)))});
  return command;
}

absl::StatusOr<RoleOrders> CommonOrders(const Arguments& arguments) {
  RoleOrders orders = {.folder = CallerFolder()};
  const Path file = arguments.File("credential").value_or(DefaultCredentialFile());
  RETURN_IF_ERROR(CreateCredentialFile(file));
  ASSIGN_OR_RETURN(const Credential credential, ReadCredentialFile(file));
  orders.files["credential"] = credential.key_pem + credential.certificate_pem;
  const Words names = absl::StrSplit(arguments.Text("env").value_or(""), ',', absl::SkipEmpty());
  for (const std::string& name : names) {
    const char* value = std::getenv(name.c_str());
    if (value == nullptr) return BadInput("--env: ", name, " is not set here");
    orders.environment[name] = value;
  }
  return orders;
}

void AddChiefsOrders(const Arguments& arguments, const proto::Job& job, RoleOrders& orders) {
  orders.files["job"] = JsonText(ToJson(job));
  if (const std::optional<Path> folder = arguments.File("job_dir"))
    orders.words.push_back("--job_dir=" + folder->string());
  const Words flags = WithWatchSwitches(WithWatchFlags({}));
  for (const std::string& flag : std::set(flags.begin(), flags.end())) {
    const std::optional<std::string> value = arguments.Text(flag);
    if (value) orders.words.push_back(absl::StrCat("--", flag, value->empty() ? "" : "=", *value));
  }
}

// The chief's is the first.
absl::StatusOr<std::vector<Post>> PostsFrom(const Arguments& arguments) {
  if (!arguments.Has("cluster")) return BadInput("give --cluster=FILE, which lists the hosts");
  ASSIGN_OR_RETURN(proto::Cluster cluster, LoadCluster(*arguments.File("cluster")));
  if (cluster.launch() == proto::Cluster::local) {
    return BadInput(R"(this cluster has "launch": "local", so `halyard run` starts all of it)");
  }
  RETURN_IF_ERROR(AddressOf(cluster, {Role::kChief, 0}).status());
  ASSIGN_OR_RETURN(const proto::Job job, ReadJob(arguments.File("job"), cluster, arguments.rest()));
  proto::Job fitted = job;
  RETURN_IF_ERROR(FitTopology(cluster, fitted));
  ASSIGN_OR_RETURN(const RoleOrders common, CommonOrders(arguments));
  std::vector<Post> posts;
  for (const Member& member : ProcessesOf(cluster)) {
    cluster.mutable_task()->set_type(std::string(RoleName(member.role)));
    cluster.mutable_task()->set_index(member.index);
    RoleOrders orders = common;
    orders.environment["TF_CONFIG"] = JsonText(ToJson(cluster));
    if (member.role == Role::kChief) AddChiefsOrders(arguments, job, orders);
    const std::string host = AddressOf(cluster, member)->host;
    posts.push_back({member, host, CommandFor(arguments, host), orders.Text()});
  }
  return posts;
}

// sshd turns away some of many logins that come at once.
bool IsLoggingIn(const std::vector<Post>& posts, const std::string& host) {
  return std::ranges::any_of(
      posts, [&](const Post& post) { return post.host == host && post.session && !post.session->greeted(); });
}

absl::Status NoteEnd(Post& post, int status, bool may_restart) {
  post.session.reset();
  const double lifetime = std::exchange(post.since_change, {}).Seconds();
  if (!may_restart || !post.has_run || status <= kLastOwnStatus) {
    post.status = status;
    if (post.has_run || !may_restart) return absl::OkStatus();
    return Failure("cannot start ", post.Name(), "; ",
                   status > kLastOwnStatus ? "ssh must be able to log in there without a password"
                                           : "install this version of Halyard there, or give --halyard=PATH");
  }
  post.restart_delay =
      lifetime > kLongestRestartDelay ? 0 : std::min(2 * post.restart_delay + 0.5, kLongestRestartDelay);
  if (post.member.role != Role::kChief) {
    Warn(absl::StrCat("lost ", post.Name(), "; starting it again"));
    return absl::OkStatus();
  }
  post.status = 1;
  return Failure("lost ", post.Name(), "; the same command resumes the job");
}

absl::Status Tend(Post& post, const std::vector<Post>& posts, bool stopping) {
  if (!post.session && !post.status && !stopping && post.since_change.Seconds() >= post.restart_delay &&
      !IsLoggingIn(posts, post.host)) {
    post.since_change.Restart();
    ASSIGN_OR_RETURN(post.session,
                     SshSession::Start(post.command, post.orders,
                                       post.member.role == Role::kChief ? "" : post.member.Name() + ": "));
  }
  if (post.session) {
    const std::optional<int> status = post.session->Pump();
    post.has_run |= post.session->greeted();
    if (status) return NoteEnd(post, *status, /*may_restart=*/!stopping);
  }
  // The chief would wait for it in vain.
  if (post.status == kBadInputStatus && !stopping && post.member.role != Role::kChief &&
      post.since_change.Seconds() > kPartingSeconds) {
    return BadInput(post.Name(), " cannot run");
  }
  return absl::OkStatus();
}

absl::StatusOr<int> Supervise(std::vector<Post>& posts) {
  CatchInterrupts();
  Post& chief = posts[0];
  absl::Status trouble;
  for (std::optional<Stopwatch> since_end;; SleepSeconds(kPollSeconds)) {
    const bool stopping = !trouble.ok() || !CheckInterrupt().ok() || chief.status;
    for (Post& post : posts) trouble.Update(Tend(post, posts, stopping));
    if (!stopping) continue;
    // The chief still needs the others for its checkpoint, and then dismisses them.
    if (chief.session) {
      chief.session->EndInput();
      continue;
    }
    if (!since_end) since_end.emplace();
    for (Post& post : posts) {
      if (post.session) post.session->EndInput();
    }
    if (since_end->Seconds() > kPartingSeconds ||
        std::ranges::none_of(posts, [](const Post& post) { return post.session != nullptr; }))
      break;
  }
  RETURN_IF_ERROR(trouble);
  return chief.status.value_or(1) > kBadInputStatus ? 1 : chief.status.value_or(1);
}

absl::StatusOr<int> Launch(const Words& words) {
  Words flags = WithWatchFlags({"cluster", "job", "job_dir", "ssh", "halyard", "env", "credential"});
  std::erase(flags, "health");
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, flags, WithWatchSwitches({})));
  ASSIGN_OR_RETURN(std::vector<Post> posts, PostsFrom(arguments));
  return Supervise(posts);
}

}  // namespace

int SshCommand(const Words& words) {
  if (AsksForHelp(words)) return Help(kHelp);
  const absl::StatusOr<int> status = Launch(words);
  return status.ok() ? *status : Conclude(status.status());
}

}  // namespace halyard
