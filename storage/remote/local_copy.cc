#include "storage/remote/local_copy.h"

#include <mutex>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/remote_name.h"
#include "job/proto_json.h"
#include "storage/remote/folder_layout.h"

namespace halyard {
namespace {

namespace pb = google::protobuf;

// Calls `fetch` with the name's locked cache folder, unless this process has done so before.
absl::StatusOr<Path> Once(absl::string_view use, const std::string& name, const Remote::Check& check,
                          absl::FunctionRef<absl::StatusOr<Path>(const Path&, const Remote::Check&)> fetch) {
  static std::mutex mutex;
  static auto* const fetched = new std::map<std::string, Path>;
  const std::lock_guard lock(mutex);
  const std::string key = absl::StrCat(use, " ", name);
  if (fetched->contains(key)) return fetched->at(key);
  double next_report = 2;
  const Remote::Check report = [&, fetching = Stopwatch()] {
    if (fetching.Seconds() > next_report) {
      next_report += 30;
      Warn("fetching " + name);
    }
    return check();
  };
  ASSIGN_OR_RETURN(const CacheFolder folder, CacheFolder::Lock(use, name, report));
  absl::StatusOr<Path> copy = fetch(folder.path / "files", report);
  // Callers take kUnavailable for a lost role, and try again.
  if (absl::IsUnavailable(copy.status())) return Failure(copy.status().message());
  if (copy.ok()) fetched->emplace(key, *copy);
  return copy;
}

bool HoldsAFile(const Path& folder) {
  std::error_code absent;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, absent)) {
    if (!entry.is_directory(absent)) return true;
  }
  return false;
}

absl::StatusOr<Path> Fetch(const std::string& name, const Path& cache, const Remote::Check& check) {
  const size_t prefix = RemotePrefixLength(name);
  const size_t special = name.find_first_of("*?[{", prefix);
  const size_t slash = name.rfind('/', special);
  const size_t last = slash == std::string::npos || slash < prefix ? prefix : slash + 1;
  // Readers go by a file's own name.
  Path copy = cache / name.substr(last);
  ASSIGN_OR_RETURN(const Remote whole, Remote::At(name, check));
  ASSIGN_OR_RETURN(const bool is_file, whole.IsFile());
  if (is_file) {
    RETURN_IF_ERROR(whole.DownloadAsFile(copy));
  } else if (special == std::string::npos) {
    RETURN_IF_ERROR(whole.DownloadMatches("**", copy));
  } else {
    ASSIGN_OR_RETURN(const Remote folder, Remote::At(name.substr(0, last), check));
    RETURN_IF_ERROR(folder.DownloadMatches(name.substr(last), cache));
  }
  if (HoldsAFile(cache)) return copy;
  return special == std::string::npos ? BadInput(name, " does not exist") : BadInput("no file matches ", name);
}

}  // namespace

absl::StatusOr<Path> LocalCopy(const Path& name, const Remote::Check& check) {
  if (!IsRemote(name.native())) return name;
  return Once("data", name, check,
              [&](const Path& cache, const Remote::Check& report) { return Fetch(name, cache, report); });
}

absl::Status UseLocalCopies(pb::Message& message, const Remote::Check& check) {
  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    const bool repeated = field->is_repeated();
    for (int i = 0; i < (repeated ? reflection.FieldSize(message, field) : 1); ++i) {
      if (LimitsOf(*field).path()) {
        const std::string name =
            repeated ? reflection.GetRepeatedString(message, field, i) : reflection.GetString(message, field);
        ASSIGN_OR_RETURN(const Path copy, LocalCopy(name, check));
        repeated ? reflection.SetRepeatedString(&message, field, i, copy) : reflection.SetString(&message, field, copy);
      } else if (field->message_type() != nullptr && !field->is_map()) {
        RETURN_IF_ERROR(UseLocalCopies(*(repeated ? reflection.MutableRepeatedMessage(&message, field, i)
                                                  : reflection.MutableMessage(&message, field)),
                                       check));
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Path> LocalJobFolder(const Path& name, FolderPart part) {
  if (!IsRemote(name.native())) return name;
  // A checkpoint's job and tables are outside its own folder.
  Path folder = name;
  Path within;
  if (folder.parent_path().filename() == "checkpoints") within = Path("checkpoints") / folder.filename();
  if (folder.filename() == "checkpoints") within = "checkpoints";
  for (auto each = within.begin(); each != within.end(); ++each) folder = folder.parent_path();
  const auto wants = [&](const Path& checkpoint) {
    if (within.has_parent_path()) return checkpoint == within;
    return part == FolderPart::kModel && *checkpoint.begin() != "trials";
  };
  return Once(part == FolderPart::kModel ? "models" : "records", name, absl::OkStatus,
              [&](const Path& cache, const Remote::Check& report) -> absl::StatusOr<Path> {
                ASSIGN_OR_RETURN(const Remote remote, Remote::At(folder, report));
                RETURN_IF_ERROR(Pull(remote, cache, wants).status());
                if (!Exists(cache / "job.json")) return BadInput(folder.string(), " is not a job folder");
                if (within.empty()) return cache;
                if (!Exists(cache / within)) return BadInput(name.string(), " does not exist");
                return cache / within;
              });
}

}  // namespace halyard
