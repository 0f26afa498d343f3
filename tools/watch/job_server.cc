#include "tools/watch/job_server.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "base/c_strings.h"
#include "base/clock.h"
#include "chief/watch/chief_line.h"
#include "job/job.h"
#include "tools/watch/job_list.h"
#include "tools/watch/job_status.h"
#include "tools/watch/study_form.h"

namespace halyard {
namespace {

// In the folder of a job that was started from the form.
constexpr char kRequestFile[] = "request.json";
constexpr char kLogFile[] = "chief.log";
constexpr size_t kMostJobs = 1000;
constexpr size_t kMostModels = 200;
constexpr size_t kLongestName = 100;
// Most mistakes show within this time, and then the form can show them.
constexpr double kStartSeconds = 5;

absl::StatusOr<Json> Ask(const Path& folder, const Json& request) {
  ASSIGN_OR_RETURN(const ChiefCard chief, ChiefCard::Read(folder));
  return AskChief(chief, request);
}

absl::StatusOr<pid_t> Spawn(Words words, const Path& log) {
  std::error_code error;
  const Path program = std::filesystem::read_symlink("/proc/self/exe", error);
  words.insert(words.begin(), program);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0666);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  // So that Ctrl-C in the server's terminal does not reach it.
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int failure = posix_spawn(&pid, program.c_str(), &files, &attributes, CStrings(words).data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (failure != 0) return Failure("cannot start ", program.string(), ": ", std::strerror(failure));
  return pid;
}

std::string LastWordsIn(const Path& folder) {
  const std::vector<std::string> lines =
      absl::StrSplit(ReadFile(folder / kLogFile, kMaxJsonFileBytes).value_or(""), '\n', absl::SkipEmpty());
  return lines.empty() ? "its chief ended at once" : std::string(absl::StripPrefix(lines.back(), "error: "));
}

template <typename Produce>
HttpServer::Handler JsonRoute(Produce produce) {
  return [produce](const HttpRequest& request) -> absl::StatusOr<HttpReply> {
    ASSIGN_OR_RETURN(const Json reply, absl::StatusOr<Json>(produce(request)));
    return HttpReply::OfJsonText(JsonText(reply));
  };
}

}  // namespace

JobSource JobServer::Source() {
  const auto models = [this](const HttpRequest&) {
    Json names = Json::array();
    for (const Path& file : ModelFiles()) {
      if (names.size() < kMostModels && LoadJob(file).ok()) names.push_back(NameOf(file));
    }
    return names;
  };
  const auto model = [this](const HttpRequest& request) -> absl::StatusOr<Json> {
    ASSIGN_OR_RETURN(const Path file, FindModel(request.job));
    ASSIGN_OR_RETURN(const proto::Job job, LoadJob(file));
    return FormFor(job);
  };
  const auto start = [this](const HttpRequest& request) -> absl::StatusOr<Json> {
    ASSIGN_OR_RETURN(const Json form, ParseJson(request.body));
    return Start(form);
  };
  return {.locate = [this](const std::string& job) { return Locate(job); },
          .ask = Ask,
          .list_routes = {{"GET /api/jobs", JsonRoute([this](const HttpRequest&) { return Jobs(); })},
                          {"GET /api/models", JsonRoute(models)},
                          {"GET /api/model", JsonRoute(model)},
                          {"POST /api/start", JsonRoute(start)}}};
}

absl::StatusOr<Path> JobServer::Locate(const std::string& job) {
  const Path folder = Resolve(root_, job);
  std::error_code error;
  const bool is_within = !NameOf(folder).empty() && *Path(NameOf(folder)).begin() != ".." &&
                         std::filesystem::canonical(folder, error) == folder;
  const std::lock_guard lock(mutex_);
  if (is_within && (IsJobFolder(folder) || children_.contains(folder))) return Path(folder);
  return BadInput("there is no job \"", job, "\" here");
}

bool JobServer::IsRunning(const Path& folder) {
  const std::lock_guard lock(mutex_);
  const auto found = children_.find(folder);
  if (found == children_.end()) return false;
  Child& child = found->second;
  child.has_exited = child.has_exited || waitpid(child.pid, nullptr, WNOHANG) != 0;
  return !child.has_exited;
}

Json JobServer::Describe(const Path& folder) {
  const bool is_own = IsRunning(folder);
  const absl::StatusOr<Json> live = Ask(folder, {{"ask", "status"}});
  Json entry = live.ok() ? *live : StatusAtRest(folder);
  entry.erase("roles");
  entry.erase("role_seconds");
  if (!live.ok() && TextIn(entry, "status") == "unfinished") {
    if (is_own) {
      entry["status"] = "starting";
    } else if (!absl::IsUnavailable(live.status())) {
      entry.update({{"status", "unknown"}, {"error", std::string(live.status().message())}});
    } else if (!Exists(folder / "job.json") && Exists(folder / kLogFile)) {
      entry.update({{"status", "failed"}, {"error", LastWordsIn(folder)}});
    }
  }
  const Json job = ReadJsonFile(folder / (Exists(folder / "job.json") ? "job.json" : kRequestFile)).value_or(Json());
  std::error_code error;
  const auto changed = std::chrono::file_clock::to_sys(std::filesystem::last_write_time(folder, error));
  entry.update({{"job", NameOf(folder)},
                {"name", TextIn(job, "name")},
                {"is_study", job.contains("tune")},
                {"changed", std::chrono::duration<double>(changed.time_since_epoch()).count()}});
  return entry;
}

Json JobServer::Jobs() {
  std::vector<Path> folders = Survey(root_).job_folders;
  {
    // A chief makes its folder a job's only once it has read the data.
    const std::lock_guard lock(mutex_);
    for (const auto& [folder, child] : children_) {
      if (Exists(folder) && !std::ranges::contains(folders, folder)) folders.insert(folders.begin(), folder);
    }
  }
  Json jobs = Json::array();
  for (size_t i = 0; i < std::min(folders.size(), kMostJobs); ++i) jobs.push_back(Describe(folders[i]));
  return {{"folder", root_.string()}, {"count", folders.size()}, {"jobs", jobs}};
}

std::vector<Path> JobServer::ModelFiles() const {
  Holdings holdings = Survey(root_);
  for (const Path& folder : holdings.job_folders) holdings.json_files.push_back(folder / "job.json");
  return holdings.json_files;
}

absl::StatusOr<Path> JobServer::FindModel(const std::string& name) const {
  for (const Path& file : ModelFiles()) {
    if (NameOf(file) == name) return file;
  }
  return BadInput("there is no job file \"", name, "\" here");
}

absl::StatusOr<Json> JobServer::Start(const Json& form) {
  const std::string name = TextIn(form, "name");
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; };
  if (name.empty() || name.size() > kLongestName || !absl::ascii_isalnum(name[0]) ||
      !std::ranges::all_of(name, is_plain)) {
    return BadInput("name: it becomes a folder's, so use up to ", kLongestName,
                    " letters, digits, dots, - and _, and start with a letter or a digit");
  }
  ASSIGN_OR_RETURN(const Path file, FindModel(TextIn(form, "model")));
  ASSIGN_OR_RETURN(const proto::Job model, LoadJob(file));
  ASSIGN_OR_RETURN(const Json study, StudyFrom(model, IsJobFolder(file.parent_path()), form));

  if (IsJobFolder(root_)) return BadInput("this is one job's folder; serve the folder above it to start others");
  std::error_code error;
  const bool has_runs =
      std::filesystem::symlink_status(root_ / "runs", error).type() == std::filesystem::file_type::directory;
  const Path folder = (has_runs ? root_ / "runs" : root_) / name;
  if (!std::filesystem::create_directory(folder, error)) {
    return BadInput("name: ", folder.string(), error ? ": " + error.message() : " exists; choose another name");
  }
  RETURN_IF_ERROR(WriteJsonFile(folder / kRequestFile, study));
  Words words = {"chief", "--job=" + (folder / kRequestFile).string(), "--job_dir=" + folder.string()};
  words.append_range(run_flags_);
  ASSIGN_OR_RETURN(const pid_t pid, Spawn(words, folder / kLogFile));
  {
    const std::lock_guard lock(mutex_);
    children_[folder] = {pid};
  }
  for (const Stopwatch waiting; waiting.Seconds() < kStartSeconds && !Exists(folder / "job.json"); SleepSeconds(0.02)) {
    if (IsRunning(folder) || Exists(folder / "job.json")) continue;
    // It has done no work, and the corrected form should be able to use the name.
    const std::string cause = LastWordsIn(folder);
    RETURN_IF_ERROR(RemoveTree(folder));
    return BadInput(cause);
  }
  return Json{{"job", NameOf(folder)}};
}

}  // namespace halyard
