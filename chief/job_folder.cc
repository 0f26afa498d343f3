#include "chief/job_folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/hash.h"
#include "base/remote_name.h"
#include "base/text.h"
#include "chief/interrupt.h"
#include "chief/job_difference.h"
#include "chief/listing.h"
#include "job/job.h"
#include "job/proto_json.h"
#include "storage/remote/mirror.h"

namespace halyard {
namespace {

constexpr int kFolderFormatVersion = 1;
// Its presence makes the folder Halyard's.
constexpr char kMarkerFile[] = "folder.json";
constexpr const char* kOwnedNames[] = {"job.json",    "result.json", "metrics.jsonl", "roles.json",       "study.jsonl",
                                       "checkpoints", "trials",      "best",          "output.log",       "report.html",
                                       "trace.json",  "mlflow.json", "chief.json",    "evaluations.jsonl"};
constexpr size_t kHashDigits = 10;
constexpr int64_t kMaxResultBytes = 1 << 30;

struct Stored {
  proto::Job job;
  JobDifference difference;
};

absl::StatusOr<Stored> Compare(const Path& path, const proto::Job& job, const std::string& data_fingerprint) {
  ASSIGN_OR_RETURN(Json marker, ReadJsonFile(path / kMarkerFile));
  if (!marker.is_object() || marker["format_version"] != kFolderFormatVersion) {
    return BadInput((path / kMarkerFile).string(), " is not from this or an earlier version of Halyard");
  }
  ASSIGN_OR_RETURN(const proto::Job stored, LoadJob(path / "job.json"));
  return Stored{stored, CompareJobs(stored, job, marker["data_fingerprint"] == data_fingerprint)};
}

std::string Listed(std::vector<std::string> lines) {
  constexpr size_t kMostShown = 10;
  return Listing(std::move(lines), kMostShown, "; ");
}

absl::Status CheckNothingIsInTheWay(const Path& path) {
  if (Exists(path / kMarkerFile)) return absl::OkStatus();
  for (const char* name : kOwnedNames) {
    if (!Exists(path / name)) continue;
    return BadInput(path.string(), " is not a job folder, and its ", name,
                    " would be overwritten; choose another --job_dir");
  }
  return absl::OkStatus();
}

absl::StatusOr<Descriptor> Lock(const Path& path) {
  RETURN_IF_ERROR(AsBadInput(MakeFolders(path)));
  absl::StatusOr<Descriptor> lock = OpenFile(path / ".lock", O_RDWR | O_CREAT);
  if (!lock.ok()) return AsBadInput(lock.status());
  if (flock(lock->get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return BadInput("another chief is running in ", path.string());
  return SystemFailure("cannot lock " + path.string());
}

}  // namespace

Path JobFolder::DefaultPath(const proto::Job& job, const std::string& data_fingerprint) {
  Json identity = ToJson(job);
  identity["data"] = data_fingerprint;
  std::string name = job.name().substr(0, 100);
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c) && c != '-' && (c & 0x80) == 0; }, '_');
  return CallerFolder() / "runs" / (name + "-" + Hex(StableHash(JsonText(identity))).substr(0, kHashDigits));
}

std::string JobFolder::DescribeNeighbour(const Path& path, const proto::Job& job, const std::string& data_fingerprint) {
  const auto stem = [](const Path& folder) { return folder.string().substr(0, folder.string().size() - kHashDigits); };
  std::optional<std::pair<std::filesystem::file_time_type, Path>> latest;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(path.parent_path(), error)) {
    const std::pair candidate(std::filesystem::last_write_time(entry.path() / "job.json", error), entry.path());
    if (!error && stem(entry.path()) == stem(path)) latest = std::max(latest.value_or(candidate), candidate);
  }
  if (!latest || Exists(path / "job.json")) return "";
  const absl::StatusOr<Stored> stored = Compare(latest->second, job, data_fingerprint);
  if (!stored.ok()) return "";
  const std::string start = absl::StrCat("starting anew, since this job differs from ", latest->second.string());
  if (!stored->difference.conflicts.empty()) {
    return absl::StrCat(
        start, " (", Listed(stored->difference.conflicts),
        "); to continue that one instead, use --job=", ShellWord((latest->second / "job.json").string()),
        " --job_dir=", ShellWord(latest->second.string()));
  }
  return absl::StrCat(start,
                      stored->difference.larger_budget ? " in its budget" : " in its topology or checkpoint policy",
                      "; to continue that one instead, add --job_dir=", ShellWord(latest->second.string()));
}

absl::StatusOr<JobFolder> JobFolder::Open(const Path& path, proto::Job& job, const std::string& data_fingerprint) {
  if (!IsRemote(path.native())) return OpenLocal(path, job, data_fingerprint);
  absl::StatusOr<JobFolder> folder = OpenRemote(path, job, data_fingerprint);
  return absl::IsNotFound(folder.status()) ? AsBadInput(folder.status()) : std::move(folder);
}

absl::StatusOr<JobFolder> JobFolder::OpenRemote(const Path& name, proto::Job& job,
                                                const std::string& data_fingerprint) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Mirror> mirror, Mirror::Open(name, CheckInterrupt));
  const auto open = [&](proto::Job& given) -> absl::StatusOr<JobFolder> {
    absl::StatusOr<JobFolder> folder = OpenLocal(mirror->working_copy(), given, data_fingerprint);
    if (folder.ok()) {
      folder->name_ = name;
      return folder;
    }
    return absl::Status(
        folder.status().code(),
        absl::StrReplaceAll(folder.status().message(), {{mirror->working_copy().native(), name.native()}}));
  };
  {
    // A chief that has no business there must not fence the one that has.
    proto::Job copy = job;
    ASSIGN_OR_RETURN(JobFolder folder, open(copy));
    if (folder.finished() && !mirror->is_ahead()) return folder;
  }
  RETURN_IF_ERROR(mirror->Claim());
  ASSIGN_OR_RETURN(JobFolder folder, open(job));
  mirror->PublishBehind([] { Interrupt("a newer chief has taken over the job folder"); });
  folder.mirror_ = mirror;
  return folder;
}

absl::Status JobFolder::Close(const absl::Status& status, double wait_seconds) const {
  absl::Status uploaded = mirror_ ? mirror_->Finish(/*done=*/status.ok(), wait_seconds) : absl::OkStatus();
  if (uploaded.ok()) return status;
  return status.ok() || absl::IsCancelled(status)
             ? uploaded
             : absl::Status(status.code(), absl::StrCat(status.message(), "; and ", uploaded.message()));
}

absl::StatusOr<JobFolder> JobFolder::OpenLocal(const Path& path, proto::Job& job, const std::string& data_fingerprint) {
  RETURN_IF_ERROR(CheckNothingIsInTheWay(path));
  JobFolder folder;
  folder.path_ = folder.name_ = path;
  folder.fingerprint_ = data_fingerprint;
  ASSIGN_OR_RETURN(folder.lock_, Lock(path));
  if (!Exists(path / "job.json")) {
    if (Exists(path / "checkpoints") || Exists(path / "study.jsonl")) {
      return BadInput(path.string(),
                      " has lost its job.json, so its work cannot be matched to a job; choose another --job_dir");
    }
    RETURN_IF_ERROR(WriteJsonFile(path / kMarkerFile,
                                  {{"format_version", kFolderFormatVersion}, {"data_fingerprint", data_fingerprint}}));
    return folder;
  }
  ASSIGN_OR_RETURN(const Stored stored, Compare(path, job, data_fingerprint));
  if (!stored.difference.conflicts.empty()) {
    return BadInput(path.string(), " holds a different job (", Listed(stored.difference.conflicts),
                    "); choose another --job_dir");
  }
  InheritDefaults(stored.job, job);
  absl::StatusOr<Json> result = ReadJsonFile(path / "result.json", kMaxResultBytes);
  if (!stored.difference.larger_budget && result.ok() && result->is_object() && (*result)["status"] == "done") {
    folder.finished_ = *std::move(result);
  }
  return folder;
}

absl::Status JobFolder::Begin(const proto::Job& job) const {
  RETURN_IF_ERROR(RemoveTree(path_ / "result.json"));
  return WriteJsonFile(path_ / "job.json", ToJson(job));
}

absl::Status JobFolder::WriteResult(const Json& result) const { return WriteJsonFile(path_ / "result.json", result); }

}  // namespace halyard
