#include "storage/remote/folder_layout.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/json.h"

namespace halyard {
namespace {

namespace fs = std::filesystem;

constexpr char kTablesFolder[] = "tables";
constexpr char kManifestFile[] = "manifest.json";
// A user's program may leave links and empty folders in its checkpoint. The first is as rclone's --links has it.
constexpr char kLinkSuffix[] = ".rclonelink";
constexpr char kEmptyFolderMark[] = ".halyard-empty";
constexpr int64_t kMostManifestBytes = 1 << 30;

bool IsOwnCheckpoint(const Path& folder) {
  return CheckpointOf(folder) == folder && folder.filename().native().starts_with("step-");
}

// The name of a table file holds its checksum, so it stands for the same bytes in every checkpoint.
Path RemotePathOf(const Path& path) {
  const bool shared = IsOwnCheckpoint(path.parent_path()) && path.filename().native().starts_with("rows-");
  return shared ? path.parent_path().parent_path() / kTablesFolder / path.filename() : path;
}

bool StaysLocal(const Path& path) {
  const std::optional<Path> checkpoint = CheckpointOf(path);
  if (checkpoint && *checkpoint != path) return false;
  return path.extension() == ".partial" || path.extension() == ".damaged" || path.filename() == ".lock" ||
         (checkpoint && path.filename() == kTablesFolder);
}

absl::Status AddEntries(const Path& root, const Path& folder, Entries& entries) {
  std::error_code error;
  bool empty = true;
  for (fs::directory_iterator each(root / folder, error); !error && each != fs::directory_iterator();
       each.increment(error)) {
    empty = false;
    const Path path = folder / each->path().filename();
    std::error_code gone;
    if (StaysLocal(path)) continue;
    if (each->is_symlink(gone)) {
      const std::string target = fs::read_symlink(each->path(), gone);
      entries[path.native() + kLinkSuffix] = {.content = target, .version = target};
    } else if (each->is_directory(gone)) {
      RETURN_IF_ERROR(AddEntries(root, path, entries));
    } else if (std::optional<Entry> entry = EntryOfFile(each->path())) {
      if (RemotePathOf(path) != path) entry->version = "shared";
      entries[RemotePathOf(path)] = *std::move(entry);
    }
  }
  if (error) return Failure("cannot list ", (root / folder).string(), ": ", error.message());
  // A checkpoint is renamed before it is deleted, so one that is still there was listed whole.
  if (CheckpointOf(folder) && !Exists(root / folder)) return Failure((root / folder).string(), " is gone");
  if (empty && CheckpointOf(folder)) entries[folder / kEmptyFolderMark] = {};
  return absl::OkStatus();
}

absl::Status RemoveAllBut(const Remote::Files& keep, const Path& root, const Path& folder) {
  std::error_code error;
  for (const auto& entry : std::vector(fs::directory_iterator(root / folder, error), fs::directory_iterator())) {
    const Path path = folder / entry.path().filename();
    if (entry.is_directory(error) && !entry.is_symlink(error)) {
      RETURN_IF_ERROR(RemoveAllBut(keep, root, path));
      // Only if it is empty now.
      fs::remove(entry.path(), error);
    } else if (entry.is_symlink(error) || !keep.contains(path)) {
      RETURN_IF_ERROR(RemoveTree(entry.path()));
    }
  }
  return absl::OkStatus();
}

// The local paths of the table files that a manifest names. A damaged one is for its reader to report.
std::vector<Path> TablesOf(const Path& root, const Path& manifest) {
  const Json json = ReadJsonFile(root / manifest, kMostManifestBytes).value_or(Json());
  std::vector<Path> tables;
  for (const Json& file : json.contains("files") ? json["files"] : Json()) {
    if (!file.contains("name") || !file["name"].is_string()) continue;
    const Path path = manifest.parent_path() / Path(file["name"].get<std::string>()).filename();
    if (RemotePathOf(path) != path) tables.push_back(path);
  }
  return tables;
}

absl::Status LinkTables(const Remote& remote, const Remote::Files& manifests, const Path& root) {
  Remote::Files shared;
  std::vector<Path> tables;
  for (const std::string& manifest : manifests) {
    for (const Path& table : TablesOf(root, manifest)) shared.insert(RemotePathOf(tables.emplace_back(table)));
  }
  RETURN_IF_ERROR(remote.Download(shared, root));
  for (const Path& table : tables) {
    std::error_code error;
    fs::create_hard_link(root / RemotePathOf(table), root / table, error);
    if (error && Exists(root / RemotePathOf(table)))
      RETURN_IF_ERROR(CopyTree(root / RemotePathOf(table), root / table));
  }
  return absl::OkStatus();
}

// Links come last, and never over what is there, so that nothing is written through one.
absl::Status RestoreSpecialFiles(const Remote::Files& files, const Path& root) {
  for (const Path path : files) {
    const bool no_result = path.filename() == "result.json" && ReadFile(root / path, 100).value_or("") == kNoResultYet;
    if (no_result || path.filename() == kEmptyFolderMark) RETURN_IF_ERROR(RemoveTree(root / path));
  }
  for (const std::string& path : files) {
    if (!path.ends_with(kLinkSuffix) || !CheckpointOf(path)) continue;
    ASSIGN_OR_RETURN(const std::string target, ReadFile(root / path, 1 << 12));
    RETURN_IF_ERROR(RemoveTree(root / path));
    std::error_code taken;
    fs::create_symlink(target, root / std::string(absl::StripSuffix(path, kLinkSuffix)), taken);
  }
  return absl::OkStatus();
}

// So that whoever opens the folder can tell what it would overwrite, without downloading a user's files.
absl::Status CopyNames(const Remote::Files& listed, const Path& folder) {
  RETURN_IF_ERROR(RemoveAllBut({}, folder, ""));
  for (const Path path : listed) {
    if (*path.begin() != kPrivateFolder) RETURN_IF_ERROR(MakeFolders(folder / *path.begin()));
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<Path> CheckpointOf(const Path& path) {
  Path folder;
  for (const Path& part : path) {
    if (folder.filename() == "checkpoints") return folder / part;
    folder /= part;
  }
  return std::nullopt;
}

bool IsSharedTable(const Path& path) {
  return CheckpointOf(path) == path.parent_path() && path.parent_path().filename() == kTablesFolder;
}

bool IsManifest(const Path& path) { return path.filename() == kManifestFile && IsOwnCheckpoint(path.parent_path()); }

int PublishingTurn(const Path& path) {
  if (path == "folder.json") return 0;
  if (path == "job.json") return 1;
  if (IsManifest(path)) return 3;
  if (path == "study.jsonl") return 4;
  return path == "result.json" ? 5 : 2;
}

std::optional<Entry> EntryOfFile(const Path& file) {
  struct stat info{};
  if (stat(file.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return Entry{
      .source = file,
      .version = absl::StrCat(info.st_ino, " ", info.st_size, " ", info.st_mtim.tv_sec, ".", info.st_mtim.tv_nsec)};
}

absl::StatusOr<Entries> EntriesOf(const Path& folder) {
  Entries entries;
  RETURN_IF_ERROR(AddEntries(folder, "", entries));
  return entries;
}

absl::StatusOr<Remote::Files> Pull(const Remote& remote, const Path& folder,
                                   const std::function<bool(const Path&)>& wants) {
  constexpr int kMostTries = 5;
  RETURN_IF_ERROR(MakeFolders(folder));
  for (int tries = 1;; ++tries) {
    ASSIGN_OR_RETURN(Remote::Files listed, remote.List(""));
    if (!listed.contains("folder.json")) {
      RETURN_IF_ERROR(CopyNames(listed, folder));
      return listed;
    }
    Remote::Files wanted, kept, manifests, unwanted;
    for (const Path path : listed) {
      const std::optional<Path> checkpoint = CheckpointOf(path);
      if (IsSharedTable(path)) kept.insert(path);
      if (*path.begin() == kPrivateFolder || IsSharedTable(path)) continue;
      if (checkpoint && IsOwnCheckpoint(*checkpoint) && !listed.contains(*checkpoint / kManifestFile)) continue;
      if (checkpoint && !wants(*checkpoint)) {
        unwanted.insert(*checkpoint);
        continue;
      }
      kept.insert(*wanted.insert(path).first);
      if (IsManifest(path)) manifests.insert(path);
    }
    RETURN_IF_ERROR(RemoveAllBut(kept, folder, ""));
    absl::Status status = remote.Download(wanted, folder);
    if (status.ok()) status = LinkTables(remote, manifests, folder);
    if (absl::IsUnavailable(status) || absl::IsCancelled(status)) return status;
    // A running job may have replaced a checkpoint meanwhile.
    if (!std::ranges::all_of(wanted, [&](const std::string& path) { return Exists(folder / path); })) {
      status.Update(Failure(remote.name(), " changes faster than it can be fetched"));
    }
    if (!status.ok() && tries < kMostTries) continue;
    RETURN_IF_ERROR(status);
    for (const std::string& checkpoint : unwanted) RETURN_IF_ERROR(MakeFolders(folder / checkpoint));
    RETURN_IF_ERROR(RestoreSpecialFiles(wanted, folder));
    return listed;
  }
}

absl::Status ForgetSharedTables(const Remote::Files& pulled, const Path& folder) {
  for (const Path path : pulled) {
    if (IsSharedTable(path) && *path.begin() != kPrivateFolder)
      RETURN_IF_ERROR(RemoveTree(folder / path.parent_path()));
  }
  return absl::OkStatus();
}

}  // namespace halyard
