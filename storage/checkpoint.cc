#include "storage/checkpoint.h"

#include <bit>
#include <cstring>
#include <map>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "base/hash.h"
#include "base/json.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

static_assert(std::endian::native == std::endian::little, "values are stored as they lie in memory");

constexpr char kManifestFile[] = "manifest.json";
constexpr char kStateFile[] = "state.sst";
constexpr int64_t kMaxManifestBytes = 64 << 20;

// It belongs to the format, and must not follow changes to the flat buffer's blocks.
constexpr int64_t kRecordFloats = 16384;
static_assert(kPieceFloats % kRecordFloats == 0);

std::string KeyPrefix(const proto::Manifest& manifest, int variable, int plane) {
  return absl::StrCat(manifest.variables(variable).name(), " ", manifest.planes(plane), " ");
}

std::string RecordKey(const std::string& prefix, int64_t first_index) {
  return absl::StrFormat("%s%08x", prefix, first_index / kRecordFloats);
}

absl::StatusOr<proto::Manifest::File> WriteState(const Path& path, const proto::Manifest& manifest,
                                                 const StateReader& read) {
  // The file takes its keys in order.
  std::map<std::string, std::pair<int, int>> arrays;
  for (int variable = 0; variable < manifest.variables_size(); ++variable) {
    for (int plane = 0; plane < manifest.planes_size(); ++plane) {
      arrays[KeyPrefix(manifest, variable, plane)] = {variable, plane};
    }
  }
  SortedFileWriter writer(path);
  const Layout layout(manifest.variables());
  std::vector<float> values(std::min(kPieceFloats, layout.size()));
  for (const auto& [prefix, array] : arrays) {
    const Range whole = layout.range(array.first);
    for (const Range piece : whole.Pieces(kPieceFloats)) {
      RETURN_IF_ERROR(read(array.second, piece, values.data()));
      for (const Range record : piece.Pieces(kRecordFloats)) {
        const absl::string_view bytes(reinterpret_cast<const char*>(&values[record.begin - piece.begin]),
                                      record.bytes());
        RETURN_IF_ERROR(writer.Put(RecordKey(prefix, record.begin - whole.begin), bytes));
      }
    }
  }
  return writer.Finish();
}

// The manifest's text, which ends with a checksum of the rest.
std::string Sealed(Json manifest) {
  manifest.erase("checksum");
  manifest["checksum"] = Hex(StableHash(JsonText(manifest)));
  return JsonText(manifest, 2) + "\n";
}

absl::StatusOr<proto::Manifest> ReadManifest(const Path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxManifestBytes));
  absl::StatusOr<Json> json = ParseJson(text);
  if (!json.ok() || !json->is_object() || Sealed(*json) != text) return Failure(path.string(), " is damaged");
  if (const Json& version = (*json)["format_version"]; version != kCheckpointFormatVersion) {
    return BadInput(path.string(), " has format version ", JsonText(version), ", from a newer Halyard; this one reads ",
                    kCheckpointFormatVersion);
  }
  json->erase("checksum");
  proto::Manifest manifest;
  RETURN_IF_ERROR(In(path.string(), FromJson(*json, manifest)));
  const auto is_sound = [](const proto::Variable& variable) {
    return !variable.has_table() || (variable.shape_size() == 1 && variable.shape(0) > 0);
  };
  if (manifest.planes().empty() || !std::ranges::all_of(manifest.variables(), is_sound) ||
      (Layout(manifest.variables()).size() > 0 && manifest.files().empty()))
    return Failure(path.string(), " is damaged");
  return manifest;
}

}  // namespace

absl::Status WriteCheckpoint(const Path& folder, proto::Manifest manifest, const StateReader& read,
                             RowChanges changes) {
  const Path partial = folder.string() + ".partial";
  RETURN_IF_ERROR(RemoveTree(partial));
  RETURN_IF_ERROR(MakeFolders(partial));
  const absl::Cleanup remove = [&] { RemoveTree(partial).IgnoreError(); };
  if (Layout(manifest.variables()).size() > 0) {
    ASSIGN_OR_RETURN(*manifest.add_files(), WriteState(partial / kStateFile, manifest, read));
  }
  std::optional<Checkpoint> parent;
  if (changes.parent) {
    ASSIGN_OR_RETURN(parent, Checkpoint::Open(*changes.parent));
  }
  if (changes.rows) {
    RETURN_IF_ERROR(RowChain::Write(partial, manifest, parent ? &parent->tables() : nullptr, std::move(changes.rows),
                                    changes.count));
  }
  manifest.set_format_version(kCheckpointFormatVersion);
  RETURN_IF_ERROR(ReplaceFile(partial / kManifestFile, Sealed(ToJson(manifest))));
  return RenameDurably(partial, folder);
}

absl::StatusOr<Checkpoint> Checkpoint::Open(const Path& folder) {
  Checkpoint checkpoint;
  checkpoint.folder_ = folder;
  ASSIGN_OR_RETURN(checkpoint.manifest_, ReadManifest(folder / kManifestFile));
  checkpoint.layout_ = Layout(checkpoint.manifest_.variables());
  if (checkpoint.layout_.size() > 0) {
    ASSIGN_OR_RETURN(checkpoint.state_, SortedFile::Open(folder / kStateFile));
  }
  ASSIGN_OR_RETURN(checkpoint.tables_, RowChain::Open(folder, checkpoint.manifest_));
  return checkpoint;
}

int64_t Checkpoint::bytes() const {
  int64_t bytes = 0;
  for (const proto::Manifest::File& file : manifest_.files()) bytes += file.bytes();
  return bytes;
}

absl::Status Checkpoint::Verify() const {
  if (state_) RETURN_IF_ERROR(state_->Verify(manifest_.files(0)));
  return tables_->Verify();
}

absl::Status Checkpoint::ReadPiece(int variable, int plane, Range piece, float* values) const {
  const std::unique_ptr<SortedFile::Cursor> records = state_->NewCursor();
  const std::string prefix = KeyPrefix(manifest_, variable, plane);
  for (const Range record : piece.Pieces(kRecordFloats)) {
    const std::string key = RecordKey(prefix, record.begin - layout_.range(variable).begin);
    ASSIGN_OR_RETURN(const bool arrived, records->Seek(key));
    if (!arrived || records->key() != key || records->value().size() != record.bytes()) {
      return Failure(state_->path().string(), " is damaged: it lacks \"", key, "\"");
    }
    std::memcpy(values + (record.begin - piece.begin), records->value().data(), record.bytes());
  }
  return absl::OkStatus();
}

absl::Status Checkpoint::Read(int variable, int plane,
                              const std::function<absl::Status(Range, std::span<const float>)>& visit) const {
  std::vector<float> values;
  for (const Range piece : layout_.range(variable).Pieces(kPieceFloats)) {
    values.resize(piece.size());
    RETURN_IF_ERROR(ReadPiece(variable, plane, piece, values.data()));
    RETURN_IF_ERROR(visit(piece, values));
  }
  return absl::OkStatus();
}

}  // namespace halyard
