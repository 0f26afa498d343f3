#include "storage/sorted_file.h"

#include <fcntl.h>
#include <rocksdb/options.h>
#include <rocksdb/sst_file_reader.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>
#include <unistd.h>

#include "base/hash.h"

namespace halyard {
namespace {

// It belongs to the format.
constexpr int64_t kChecksumPieceBytes = 1 << 20;

rocksdb::Options FileOptions() {
  rocksdb::BlockBasedTableOptions table;
  // Only the top level is read on opening, so that takes neither time nor memory, however many keys there are.
  table.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  // Later versions of RocksDB default to formats that earlier ones cannot read.
  table.format_version = 5;
  rocksdb::Options options;
  options.compression = rocksdb::kNoCompression;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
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

class IteratorCursor : public SortedFile::Cursor {
 public:
  IteratorCursor(rocksdb::Iterator* iterator, const Path& path) : iterator_(iterator), path_(path) {}

  absl::StatusOr<bool> Seek(absl::string_view key) override {
    iterator_->Seek({key.data(), key.size()});
    return Arrived();
  }

  absl::StatusOr<bool> Next() override {
    iterator_->Next();
    return Arrived();
  }

  absl::string_view key() const override { return ViewOf(iterator_->key()); }
  absl::string_view value() const override { return ViewOf(iterator_->value()); }

 private:
  static absl::string_view ViewOf(const rocksdb::Slice& slice) { return {slice.data(), slice.size()}; }

  absl::StatusOr<bool> Arrived() const {
    if (iterator_->Valid()) return true;
    RETURN_IF_ERROR(Checked(iterator_->status(), path_));
    return false;
  }

  const std::unique_ptr<rocksdb::Iterator> iterator_;
  const Path& path_;
};

}  // namespace

struct SortedFileWriter::State {
  rocksdb::SstFileWriter writer{rocksdb::EnvOptions(), FileOptions(), nullptr, /*invalidate_page_cache=*/false};
};

SortedFileWriter::SortedFileWriter(Path path) : path_(std::move(path)) {}
SortedFileWriter::~SortedFileWriter() = default;

absl::Status SortedFileWriter::Put(absl::string_view key, absl::string_view value) {
  if (!state_) {
    state_ = std::make_unique<State>();
    RETURN_IF_ERROR(Checked(state_->writer.Open(path_), path_));
  }
  return Checked(state_->writer.Put({key.data(), key.size()}, {value.data(), value.size()}), path_);
}

absl::StatusOr<proto::Manifest::File> SortedFileWriter::Finish() {
  RETURN_IF_ERROR(Checked(state_->writer.Finish(), path_));
  ASSIGN_OR_RETURN(const Descriptor file, OpenFile(path_, O_RDONLY));
  return Describe(file, path_);
}

struct SortedFile::State {
  rocksdb::SstFileReader reader{FileOptions()};
};

SortedFile::SortedFile(Path path) : path_(std::move(path)), state_(std::make_unique<State>()) {}
SortedFile::~SortedFile() = default;

absl::StatusOr<std::unique_ptr<SortedFile>> SortedFile::Open(const Path& path) {
  std::unique_ptr<SortedFile> file(new SortedFile(path));
  ASSIGN_OR_RETURN(file->file_, OpenFile(path, O_RDONLY));
  RETURN_IF_ERROR(Checked(file->state_->reader.Open(path), path));
  return file;
}

absl::Status SortedFile::Verify(const proto::Manifest::File& expected) const {
  ASSIGN_OR_RETURN(const proto::Manifest::File found, Describe(file_, path_));
  if (found.bytes() == expected.bytes() && found.checksum() == expected.checksum()) return absl::OkStatus();
  return Failure(path_.string(), " is damaged: it does not match the manifest's checksum");
}

std::unique_ptr<SortedFile::Cursor> SortedFile::NewCursor(bool seeks) const {
  rocksdb::ReadOptions options;
  options.fill_cache = seeks;
  return std::make_unique<IteratorCursor>(state_->reader.NewIterator(options), path_);
}

}  // namespace halyard
