// One checkpoint: a folder with RocksDB table files and a manifest. docs/checkpoints.md has the format.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/files.h"
#include "proto/state.pb.h"
#include "storage/row_chain.h"
#include "tensor/layout.h"

namespace halyard {

inline constexpr int kCheckpointFormatVersion = 1;

// State moves in pieces of at most this many floats, so memory stays flat however large the model is.
inline constexpr int64_t kPieceFloats = 64 * kBlockFloats;

// Fills `values` from `range` of a plane's flat buffer.
using StateReader = std::function<absl::Status(int plane, Range range, float* values)>;

// The rows of a model's tables that changed since an earlier checkpoint, or all of them.
struct RowChanges {
  std::unique_ptr<RowCursor> rows;
  // About how many there are.
  int64_t count = 0;
  // That checkpoint's folder.
  std::optional<Path> parent;
};

// Writes the variables and planes that `manifest` lists. The folder must not exist; it appears whole and on disk,
// or not at all.
absl::Status WriteCheckpoint(const Path& folder, proto::Manifest manifest, const StateReader& read,
                             RowChanges changes = {});

// An open checkpoint. It writes nothing, and stays readable if a running job deletes the folder.
class Checkpoint {
 public:
  // Checks the manifest. Values are checked as they are read.
  static absl::StatusOr<Checkpoint> Open(const Path& folder);

  const Path& folder() const { return folder_; }
  const proto::Manifest& manifest() const { return manifest_; }
  const Layout& layout() const { return layout_; }

  const RowChain& tables() const { return *tables_; }
  // Of all its files, some of which other checkpoints may share.
  int64_t bytes() const;

  // Checks every byte against the manifest's checksums.
  absl::Status Verify() const;

  // Shows `visit` one array in order, a piece at a time; `range` places the piece in the flat buffer.
  absl::Status Read(int variable, int plane,
                    const std::function<absl::Status(Range range, std::span<const float> values)>& visit) const;

  // One of layout().range(variable).Pieces(kPieceFloats).
  absl::Status ReadPiece(int variable, int plane, Range piece, float* values) const;

 private:
  Checkpoint() = default;

  Path folder_;
  proto::Manifest manifest_;
  Layout layout_;
  // Null if the model has only tables.
  std::unique_ptr<SortedFile> state_;
  std::unique_ptr<RowChain> tables_;
};

}  // namespace halyard
