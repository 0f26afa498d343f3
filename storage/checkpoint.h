// One checkpoint: a folder with a RocksDB table file and a manifest. docs/checkpoints.md has the format.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/files.h"
#include "proto/state.pb.h"
#include "tensor/layout.h"

namespace halyard {

inline constexpr int kCheckpointFormatVersion = 1;

// State moves in pieces of at most this many floats, so memory stays flat however large the model is.
inline constexpr int64_t kPieceFloats = 64 * kBlockFloats;

// Fills `values` from `range` of a plane's flat buffer.
using StateReader = std::function<absl::Status(int plane, Range range, float* values)>;

// Writes the variables and planes that `manifest` lists. The folder must not exist; it appears whole and on disk,
// or not at all.
absl::Status WriteCheckpoint(const Path& folder, proto::Manifest manifest, const StateReader& read);

// An open checkpoint. It writes nothing, and stays readable if a running job deletes the folder.
class Checkpoint {
 public:
  // Checks the manifest. Values are checked as they are read.
  static absl::StatusOr<Checkpoint> Open(const Path& folder);
  Checkpoint(Checkpoint&&) noexcept;
  Checkpoint& operator=(Checkpoint&&) noexcept;
  ~Checkpoint();

  const Path& folder() const { return folder_; }
  const proto::Manifest& manifest() const { return manifest_; }
  const Layout& layout() const { return layout_; }

  // Checks every byte against the manifest's checksums.
  absl::Status Verify() const;

  // Shows `visit` one array in order, a piece at a time; `range` places the piece in the flat buffer.
  absl::Status Read(int variable, int plane,
                    const std::function<absl::Status(Range range, std::span<const float> values)>& visit) const;

  // One of layout().range(variable).Pieces(kPieceFloats).
  absl::Status ReadPiece(int variable, int plane, Range piece, float* values) const;

 private:
  struct Table;
  Checkpoint();

  Path folder_;
  proto::Manifest manifest_;
  Layout layout_;
  std::unique_ptr<Table> table_;
};

}  // namespace halyard
