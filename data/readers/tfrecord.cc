// TFRecord: for each record its length in 8 bytes, their checksum in 4, the record, and its checksum in 4.
#include <set>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "data/input_file.h"
#include "data/readers/tf_example.h"
#include "data/readers/tfrecord_checksum.h"
#include "data/source.h"

namespace halyard {
namespace {

constexpr int64_t kHeaderBytes = 12;
constexpr int64_t kFooterBytes = 4;
// A file's columns are the features of the records in this much of it.
constexpr int64_t kSampleBytes = 1 << 20;

bool StartsWithHeader(absl::string_view bytes) {
  return bytes.size() >= kHeaderBytes && TfRecordChecksum(bytes.substr(0, 8)) == Load<uint32_t>(bytes.data() + 8);
}

// A record's length may look like the start of a compressed stream, so its checksum has the first word.
Compression CompressionOf(absl::string_view start) {
  if (start.size() < 2 || StartsWithHeader(start)) return Compression::kNone;
  const bool is_zlib = start[0] == 0x78 && (0x7800 + static_cast<uint8_t>(start[1])) % 31 == 0;
  return is_zlib ? Compression::kZlib : GzipOrNone(start);
}

class TfRecordReader : public RecordReader {
 public:
  explicit TfRecordReader(InputFile file) : file_(std::move(file)) {}

  absl::Status Start(const ColumnHints& hints) {
    ASSIGN_OR_RETURN(absl::string_view start, file_.Peek(kSampleBytes));
    if (start.empty()) return absl::OkStatus();
    if (!StartsWithHeader(start)) {
      const absl::string_view format = ForeignFormatOf(start);
      return BadInput(Name(), " is not a TFRecord file: ", format.empty() ? "it has no valid first record" : "it is ",
                      format);
    }
    ASSIGN_OR_RETURN(const absl::string_view first, PeekRecord());
    ASSIGN_OR_RETURN(start, file_.Peek(first.size() + kSampleBytes));
    std::set<std::string> names(hints.declared.begin(), hints.declared.end());
    while (StartsWithHeader(start) && Load<uint64_t>(start.data()) <= start.size() - kHeaderBytes) {
      const absl::string_view record = start.substr(kHeaderBytes, Load<uint64_t>(start.data()));
      start.remove_prefix(kHeaderBytes + record.size());
      if (start.size() < kFooterBytes) break;
      if (IsWhole(record) && ListTfFeatures(record, features_)) {
        for (const TfFeature& feature : features_) names.emplace(feature.name);
      }
      start.remove_prefix(kFooterBytes);
    }
    if (names.empty()) return BadInput(Name(), ": its first records are damaged, or are not tf.train.Example");
    columns_.assign(names.begin(), names.end());
    for (size_t i = 0; i < columns_.size(); ++i) column_of_[columns_[i]] = i;
    values_.resize(columns_.size());
    return absl::OkStatus();
  }

  const Names& columns() const override { return columns_; }
  std::string Name() const override { return file_.name(); }
  std::string Where() const override { return absl::StrCat(Name(), ", record ", number_, " at offset ", offset_); }

  absl::StatusOr<bool> Next(std::span<const int> wanted, Field* fields) override {
    ASSIGN_OR_RETURN(const absl::string_view rest, file_.Peek(1));
    if (rest.empty()) return false;
    ASSIGN_OR_RETURN(const absl::string_view record, PeekRecord());
    file_.Skip(kHeaderBytes + record.size() + kFooterBytes);
    ++records_read_;
    if (!IsWhole(record)) return BadRecord("its checksum is wrong");
    if (!ListTfFeatures(record, features_)) return BadRecord("it is not a tf.train.Example");
    for (const int column : wanted) values_[column] = {};
    last_columns_.resize(features_.size());
    for (size_t i = 0; i < features_.size(); ++i) {
      int& column = last_columns_[i];
      if (columns_[column] != features_[i].name) {
        const auto found = column_of_.find(features_[i].name);
        if (found == column_of_.end()) continue;
        column = found->second;
      }
      values_[column] = features_[i].value;
    }
    rooms_.resize(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (DecodeTfFeature(values_[wanted[i]], rooms_[i], fields[i])) continue;
      return BadRecord("its feature \"", columns_[wanted[i]], "\" is malformed or too long");
    }
    return true;
  }

 private:
  // `record` lies in the file's buffer, before its footer.
  static bool IsWhole(absl::string_view record) { return TfRecordChecksum(record) == Load<uint32_t>(record.end()); }

  // Past a damaged length no record can be found, so none of these errors is a BadRecord.
  absl::StatusOr<absl::string_view> PeekRecord() {
    number_ = records_read_ + 1;
    offset_ = file_.offset();
    ASSIGN_OR_RETURN(absl::string_view bytes, file_.Peek(kHeaderBytes));
    if (bytes.size() >= kHeaderBytes) {
      if (!StartsWithHeader(bytes)) return BadInput(Where(), ": its length is damaged, so the rest cannot be read");
      const auto length = Load<uint64_t>(bytes.data());
      if (length > kMaxRecordBytes) return BadInput(Where(), ": it is over the limit of ", ByteSize(kMaxRecordBytes));
      ASSIGN_OR_RETURN(bytes, file_.Peek(kHeaderBytes + length + kFooterBytes));
      if (bytes.size() >= kHeaderBytes + length + kFooterBytes) return bytes.substr(kHeaderBytes, length);
    }
    return BadInput(Where(), ": the file is truncated; it ends inside this record");
  }

  InputFile file_;
  Names columns_;
  absl::flat_hash_map<absl::string_view, int> column_of_;
  int64_t records_read_ = 0;
  int64_t number_ = 0;
  int64_t offset_ = 0;
  std::vector<TfFeature> features_;
  // The columns of the last record's features. Most writers keep one order, which spares looking them up.
  std::vector<int> last_columns_;
  // By column.
  std::vector<absl::string_view> values_;
  // By field.
  std::vector<std::vector<char>> rooms_;
};

absl::StatusOr<std::unique_ptr<RecordReader>> Open(const Path& path, const ColumnHints& hints) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path, CompressionOf));
  auto reader = std::make_unique<TfRecordReader>(std::move(file));
  RETURN_IF_ERROR(reader->Start(hints));
  return reader;
}

const ReaderRegistration kTfRecord(proto::Source::kTfrecord, [](const proto::Source& source) {
  return OneForEachFile(source.tfrecord().files(), Open);
});

}  // namespace
}  // namespace halyard
