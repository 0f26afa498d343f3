#include "storage/checkpoint.h"

#include <fcntl.h>
#include <rocksdb/options.h>
#include <rocksdb/sst_file_reader.h>
#include <rocksdb/sst_file_writer.h>
#include <unistd.h>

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
constexpr char kTableFile[] = "state.sst";
constexpr int64_t kMaxManifestBytes = 64 << 20;

// These two belong to the format. They must not follow changes to the flat buffer's blocks.
constexpr int64_t kRecordFloats = 16384;
constexpr int64_t kChecksumPieceBytes = 1 << 20;
static_assert(kPieceFloats % kRecordFloats == 0);

std::string KeyPrefix(const proto::Manifest& manifest, int variable, int plane) {
  return absl::StrCat(manifest.variables(variable).name(), " ", manifest.planes(plane), " ");
}

std::string Key(const std::string& prefix, int64_t first_index) {
  return absl::StrFormat("%s%08x", prefix, first_index / kRecordFloats);
}

absl::Status Checked(const rocksdb::Status& status, const Path& file) {
  return status.ok() ? absl::OkStatus() : Failure(file.string(), ": ", status.ToString());
}

absl::StatusOr<proto::Manifest::File> Describe(const Descriptor& file, const Path& path) {
  proto::Manifest::File description;
  description.set_name(path.filename());
  std::string piece(kChecksumPieceBytes, '\0');
  uint64_t hash = 0;
  while (const ssize_t count = pread(file.get(), piece.data(), piece.size(), description.bytes())) {
    if (count < 0) return SystemFailure("cannot read " + path.string());
    hash = StableHash({piece.data(), static_cast<size_t>(count)}, hash);
    description.set_bytes(description.bytes() + count);
  }
  description.set_checksum(Hex(hash));
  return description;
}

absl::Status WriteTable(const Path& path, const proto::Manifest& manifest, const StateReader& read) {
  // A table takes its keys in order.
  std::map<std::string, std::pair<int, int>> arrays;
  for (int variable = 0; variable < manifest.variables_size(); ++variable) {
    for (int plane = 0; plane < manifest.planes_size(); ++plane) {
      arrays[KeyPrefix(manifest, variable, plane)] = {variable, plane};
    }
  }
  rocksdb::Options options;
  options.compression = rocksdb::kNoCompression;
  rocksdb::SstFileWriter writer(rocksdb::EnvOptions(), options, nullptr, /*invalidate_page_cache=*/false);
  RETURN_IF_ERROR(Checked(writer.Open(path), path));
  const Layout layout(manifest.variables());
  std::vector<float> values(std::min(kPieceFloats, layout.size()));
  for (const auto& [prefix, array] : arrays) {
    const Range whole = layout.range(array.first);
    for (const Range piece : whole.Pieces(kPieceFloats)) {
      RETURN_IF_ERROR(read(array.second, piece, values.data()));
      for (const Range record : piece.Pieces(kRecordFloats)) {
        const rocksdb::Slice bytes(reinterpret_cast<const char*>(&values[record.begin - piece.begin]), record.bytes());
        RETURN_IF_ERROR(Checked(writer.Put(Key(prefix, record.begin - whole.begin), bytes), path));
      }
    }
  }
  return Checked(writer.Finish(), path);  // Syncs the file.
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
  if (manifest.files_size() != 1 || manifest.planes().empty()) return Failure(path.string(), " is damaged");
  return manifest;
}

}  // namespace

absl::Status WriteCheckpoint(const Path& folder, proto::Manifest manifest, const StateReader& read) {
  const Path partial = folder.string() + ".partial";
  RETURN_IF_ERROR(RemoveTree(partial));
  RETURN_IF_ERROR(MakeFolders(partial));
  const absl::Cleanup remove = [&] { RemoveTree(partial).IgnoreError(); };
  RETURN_IF_ERROR(WriteTable(partial / kTableFile, manifest, read));
  ASSIGN_OR_RETURN(const Descriptor table, OpenFile(partial / kTableFile, O_RDONLY));
  ASSIGN_OR_RETURN(*manifest.add_files(), Describe(table, partial / kTableFile));
  manifest.set_format_version(kCheckpointFormatVersion);
  RETURN_IF_ERROR(ReplaceFile(partial / kManifestFile, Sealed(ToJson(manifest))));
  return RenameDurably(partial, folder);
}

struct Checkpoint::Table {
  Path path;
  Descriptor file;
  rocksdb::SstFileReader reader{rocksdb::Options()};
};

Checkpoint::Checkpoint() : table_(std::make_unique<Table>()) {}
Checkpoint::Checkpoint(Checkpoint&&) noexcept = default;
Checkpoint& Checkpoint::operator=(Checkpoint&&) noexcept = default;
Checkpoint::~Checkpoint() = default;

absl::StatusOr<Checkpoint> Checkpoint::Open(const Path& folder) {
  Checkpoint checkpoint;
  checkpoint.folder_ = folder;
  ASSIGN_OR_RETURN(checkpoint.manifest_, ReadManifest(folder / kManifestFile));
  checkpoint.layout_ = Layout(checkpoint.manifest_.variables());
  Table& table = *checkpoint.table_;
  table.path = folder / kTableFile;
  ASSIGN_OR_RETURN(table.file, OpenFile(table.path, O_RDONLY));
  RETURN_IF_ERROR(Checked(table.reader.Open(table.path), table.path));
  return checkpoint;
}

absl::Status Checkpoint::Verify() const {
  ASSIGN_OR_RETURN(const proto::Manifest::File found, Describe(table_->file, table_->path));
  const proto::Manifest::File& expected = manifest_.files(0);
  if (found.bytes() == expected.bytes() && found.checksum() == expected.checksum()) return absl::OkStatus();
  return Failure(table_->path.string(), " is damaged: it does not match the manifest's checksum");
}

absl::Status Checkpoint::ReadPiece(int variable, int plane, Range piece, float* values) const {
  rocksdb::ReadOptions options;
  options.fill_cache = false;
  const std::unique_ptr<rocksdb::Iterator> records(table_->reader.NewIterator(options));
  const std::string prefix = KeyPrefix(manifest_, variable, plane);
  for (const Range record : piece.Pieces(kRecordFloats)) {
    const std::string key = Key(prefix, record.begin - layout_.range(variable).begin);
    records->Seek(key);
    RETURN_IF_ERROR(Checked(records->status(), table_->path));
    if (!records->Valid() || records->key() != key || records->value().size() != record.bytes()) {
      return Failure(table_->path.string(), " is damaged: it lacks \"", key, "\"");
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
