#include "storage/remote/remote.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/process/subprocess.h"
#include "base/remote_name.h"

namespace halyard {
namespace {

// rclone's exit statuses.
constexpr int kNoSuchFolder = 3;
constexpr int kNoSuchFile = 4;
constexpr int kTemporaryError = 5;

// rclone gives most failures one status, so only its words tell an outage from a refusal.
constexpr const char* kSignsOfOutage[] = {"connection refused",
                                          "connection reset",
                                          "timeout",
                                          "unreachable",
                                          "no route to host",
                                          "broken pipe",
                                          "EOF",
                                          "status code: 5",
                                          "StatusCode: 5",
                                          "Error 50",
                                          "server misbehaving",
                                          "lookup "};

const char* FirstSet(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return nullptr;
}

std::string Cause(const std::string& errors) {
  constexpr size_t kMostShown = 600;
  std::vector<std::string> lines = absl::StrSplit(errors, '\n', absl::SkipWhitespace());
  // A message starts with its date, and may go on for some lines.
  const auto last = std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) {
    return line.size() > 20 && absl::ascii_isdigit(line[0]) && line[4] == '/';
  });
  if (last != lines.rend()) {
    last->erase(0, sizeof "2000/01/01 00:00:00");
    lines.erase(lines.begin(), std::prev(last.base()));
  }
  for (std::string& line : lines) absl::StripAsciiWhitespace(&line);
  return absl::StrJoin(lines, " ").substr(0, kMostShown);
}

absl::Status UnlessMissing(const absl::Status& status) { return absl::IsNotFound(status) ? absl::OkStatus() : status; }

std::string Lines(const Remote::Files& files) { return absl::StrJoin(files, "\n") + "\n"; }

}  // namespace

absl::StatusOr<Remote> Remote::At(const std::string& name, Check check) {
  Remote remote;
  remote.name_ = remote.root_ = name;
  remote.check_ = std::move(check);
  // rclone's own limits would let an outage pass in silence for most of an hour.
  auto& settings = remote.settings_ = {{"RCLONE_CONTIMEOUT", "10s"},
                                       {"RCLONE_TIMEOUT", "60s"},
                                       {"RCLONE_LOW_LEVEL_RETRIES", "3"},
                                       {"RCLONE_RETRIES", "2"},
                                       {"RCLONE_ASK_PASSWORD", "false"}};
  const std::string prefix = name.substr(0, RemotePrefixLength(name));
  if (!prefix.ends_with("://")) return remote;
  const std::string rest = name.substr(prefix.size());
  if (prefix == "hdfs://") {
    const size_t slash = std::min(rest.find('/'), rest.size());
    const std::string server = rest.substr(0, slash);
    if (!server.empty()) settings["RCLONE_HDFS_NAMENODE"] = absl::StrContains(server, ':') ? server : server + ":8020";
    if (server.empty() && FirstSet({"RCLONE_HDFS_NAMENODE"}) == nullptr) {
      return BadInput(name, " has no name node; write hdfs://HOST:PORT/PATH");
    }
    if (const char* user = FirstSet({"HADOOP_USER_NAME", "USER"})) settings["RCLONE_HDFS_USERNAME"] = user;
    remote.root_ = ":hdfs:" + (slash == rest.size() ? "/" : rest.substr(slash));
    return remote;
  }
  if (prefix == "s3://" || prefix == "s3a://") {
    remote.root_ = ":s3:" + rest;
    const char* endpoint = FirstSet({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT", "RCLONE_S3_ENDPOINT"});
    if (endpoint != nullptr) settings["RCLONE_S3_ENDPOINT"] = endpoint;
    if (const char* region = FirstSet({"AWS_REGION", "AWS_DEFAULT_REGION"})) settings["RCLONE_S3_REGION"] = region;
    settings.insert({{"RCLONE_S3_PROVIDER", endpoint != nullptr ? "Other" : "AWS"},
                     {"RCLONE_S3_ENV_AUTH", "true"},
                     // Few users may create buckets, and a misspelt name should not make one.
                     {"RCLONE_S3_NO_CHECK_BUCKET", "true"}});
  } else if (prefix == "gs://") {
    remote.root_ = ":gcs:" + rest;
    settings.insert({{"RCLONE_GCS_ENV_AUTH", "true"},
                     {"RCLONE_GCS_BUCKET_POLICY_ONLY", "true"},
                     {"RCLONE_GCS_NO_CHECK_BUCKET", "true"}});
  } else {
    return BadInput(name,
                    ": Halyard knows s3://, gs:// and hdfs://; for other storage, set up a remote with "
                    "`rclone config` and write REMOTE:PATH");
  }
  if (rest.empty() || rest.starts_with('/')) return BadInput(name, " names no bucket");
  return remote;
}

std::string Remote::Address(const std::string& path) const {
  return absl::StrCat(root_, path.empty() || root_.ends_with(':') || root_.ends_with('/') ? "" : "/", path);
}

absl::StatusOr<std::string> Remote::Run(std::vector<std::string> words, absl::string_view input) const {
  words.insert(words.begin(), "rclone");
  absl::StatusOr<Completed> done = RunToEnd({std::move(words), settings_}, input, check_);
  if (absl::IsNotFound(done.status())) {
    return BadInput(name_,
                    " is in remote storage, which needs the rclone program on PATH; for a local name with a colon, "
                    "start it with ./");
  }
  RETURN_IF_ERROR(done.status());
  if (done->status == 0) return std::move(done->output);
  const std::string cause = Cause(done->errors);
  const std::string message =
      absl::StrCat(name_, ": rclone: ", cause.empty() ? absl::StrCat("status ", done->status) : cause);
  if (done->status == kNoSuchFolder || done->status == kNoSuchFile) return absl::NotFoundError(message);
  if (absl::StrContains(cause, "didn't find section")) {
    return BadInput(name_, ": rclone has no such remote; see `rclone listremotes`, or start a local name with ./");
  }
  const bool outage = done->status == kTemporaryError || std::ranges::any_of(kSignsOfOutage, [&](const char* sign) {
                        return absl::StrContains(cause, sign);
                      });
  return outage ? Lost(message) : BadInput(message);
}

absl::StatusOr<Remote::Files> Remote::List(const std::string& folder) const {
  const absl::StatusOr<std::string> text = Run(
      {"lsjson", "--recursive", "--files-only", "--no-modtime", "--no-mimetype", "--fast-list", "--", Address(folder)});
  if (absl::IsNotFound(text.status())) return Files();
  RETURN_IF_ERROR(text.status());
  ASSIGN_OR_RETURN(const Json entries, In(name_ + ": rclone's list", ParseJson(*text)));
  Files files;
  for (const Json& entry : entries) {
    if (!entry.contains("Path") || !entry["Path"].is_string()) return Failure(name_, ": rclone's list is malformed");
    const Path path = entry["Path"].get<std::string>();
    // Any text can name an object, but these names become those of local files.
    if (path.is_relative() && path.has_filename() && !std::ranges::contains(path, Path(".."))) files.insert(path);
  }
  return files;
}

absl::StatusOr<bool> Remote::IsFile() const {
  const absl::StatusOr<std::string> text = Run({"lsjson", "--stat", "--no-modtime", "--no-mimetype", "--", Address()});
  if (absl::IsNotFound(text.status())) return false;
  RETURN_IF_ERROR(text.status());
  ASSIGN_OR_RETURN(const Json entry, In(name_ + ": rclone's answer", ParseJson(*text)));
  return entry.contains("IsDir") && entry["IsDir"] == false;
}

absl::StatusOr<std::string> Remote::Read(const std::string& path) const { return Run({"cat", "--", Address(path)}); }

absl::Status Remote::Write(const std::string& path, absl::string_view bytes) const {
  return Run({"rcat", "--", Address(path)}, bytes).status();
}

absl::Status Remote::Download(const Files& files, const Path& folder) const {
  if (files.empty()) return absl::OkStatus();
  return Run({"copy", "--files-from-raw=-", "--no-traverse", "--", Address(), folder}, Lines(files)).status();
}

absl::Status Remote::DownloadAsFile(const Path& file) const { return Run({"copyto", "--", Address(), file}).status(); }

absl::Status Remote::DownloadMatches(const std::string& glob, const Path& folder) const {
  std::vector<std::string> words = {"sync", "--include=/" + glob};
  if (!glob.ends_with("**")) words.push_back(absl::StrCat("--include=/", glob, "/**"));
  words.insert(words.end(), {"--", Address(), folder});
  const absl::Status status = Run(std::move(words)).status();
  return absl::IsNotFound(status) ? RemoveTree(folder) : status;
}

absl::Status Remote::Upload(const Path& from, const std::string& to) const {
  return Run({"sync", "--fast-list", "--", from, Address(to)}).status();
}

absl::Status Remote::UploadImmutable(const Path& from) const {
  return Run({"copy", "--size-only", "--no-traverse", "--", from, Address()}).status();
}

absl::StatusOr<bool> Remote::CopiesByItself() const {
  ASSIGN_OR_RETURN(const std::string text, Run({"backend", "features", "--", Address()}));
  ASSIGN_OR_RETURN(const Json about, In(name_ + ": rclone's answer", ParseJson(text)));
  const auto has = [&](const std::string& feature) {
    const Json::json_pointer where("/Features/" + feature);
    return about.contains(where) && about[where] == true;
  };
  // Where two files can have one name, renaming would not replace the older.
  return !has("Move") || has("DuplicateFiles");
}

absl::Status Remote::Promote(const std::string& folder, bool by_copying) const {
  // Otherwise rclone deletes a file first, and then finds out whether it has anything to put there.
  if (!by_copying &&
      Run({"move", "--no-check-dest", "--exclude=/" + folder + "/**", "--", Address(folder), Address()}).ok()) {
    return absl::OkStatus();
  }
  return Run({"copy", "--ignore-times", "--no-traverse", "--", Address(folder), Address()}).status();
}

absl::Status Remote::Delete(const Files& files) const {
  if (files.empty()) return absl::OkStatus();
  return UnlessMissing(Run({"delete", "--files-from-raw=-", "--no-traverse", "--", Address()}, Lines(files)).status());
}

absl::Status Remote::DeleteFolder(const std::string& folder) const {
  // `purge` calls a missing folder an error of the usual kind.
  return UnlessMissing(Run({"delete", "--rmdirs", "--", Address(folder)}).status());
}

Path CacheFolder::PathFor(absl::string_view use, const std::string& name) {
  const char* cache = FirstSet({"XDG_CACHE_HOME"});
  const char* home = FirstSet({"HOME"});
  const Path root = cache != nullptr  ? Path(cache)
                    : home != nullptr ? Path(home) / ".cache"
                                      : CallerFolder() / ".cache";
  // One name means different places on different servers.
  const char* server = FirstSet({"RCLONE_S3_ENDPOINT", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "S3_ENDPOINT"});
  const std::string identity = absl::StrCat(name, " ", name.starts_with("s3") && server != nullptr ? server : "");
  return std::filesystem::absolute(root / "halyard/remote" / std::string(use) / Hex(StableHash(identity)));
}

absl::StatusOr<CacheFolder> CacheFolder::Lock(absl::string_view use, const std::string& name,
                                              const Remote::Check& check) {
  CacheFolder folder = {PathFor(use, name)};
  if (const absl::Status made = MakeFolders(folder.path); !made.ok()) {
    return BadInput(made.message(), "; XDG_CACHE_HOME names another place for copies of remote files");
  }
  ASSIGN_OR_RETURN(folder.lock, OpenFile(folder.path / "lock", O_RDWR | O_CREAT));
  for (; flock(folder.lock.get(), LOCK_EX | LOCK_NB) != 0; SleepSeconds(0.05)) {
    if (errno != EWOULDBLOCK) return SystemFailure("cannot lock " + folder.path.string());
    RETURN_IF_ERROR(check());
  }
  return folder;
}

}  // namespace halyard
