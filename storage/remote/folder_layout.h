// How a job folder lies in remote storage, which has no links, no empty folders and no renaming of folders.
// docs/storage.md describes it. Paths are relative to the job folder.
#pragma once

#include <optional>

#include "storage/remote/remote.h"

namespace halyard {

// Holds the chiefs' claims, and their uploads until they are published.
inline constexpr char kPrivateFolder[] = ".halyard";

// What a result.json is overwritten with while its job runs again.
inline constexpr char kNoResultYet[] = "{\"status\": \"running\"}\n";

// The folder of the checkpoint that a path lies in, or is.
std::optional<Path> CheckpointOf(const Path& path);

// Whether it is a table file that checkpoints share, at its remote path.
bool IsSharedTable(const Path& path);

// Whether it is the file that makes a checkpoint exist.
bool IsManifest(const Path& path);

// Files are published in rising order of this, so that none is seen before what it speaks of.
int PublishingTurn(const Path& path);

// One file of the remote folder, as it is made from the local one.
struct Entry {
  // The local file, or else the content.
  Path source;
  std::string content;
  // Changes when its content does.
  std::string version;
};
using Entries = std::map<std::string, Entry>;

// By remote path. It fails if the folder changes too much meanwhile.
absl::StatusOr<Entries> EntriesOf(const Path& folder);

// Nothing if there is no such file.
std::optional<Entry> EntryOfFile(const Path& file);

// Makes `folder` a copy of the remote one, and returns all that the remote one holds. A checkpoint that is not wanted
// is an empty folder there, and one without its manifest is left out. Without a job there, only names are copied.
absl::StatusOr<Remote::Files> Pull(const Remote& remote, const Path& folder,
                                   const std::function<bool(const Path& checkpoint)>& wants);

// Removes what only served to make the next Pull quick.
absl::Status ForgetSharedTables(const Remote::Files& pulled, const Path& folder);

}  // namespace halyard
