// Reads the records of a source. Each kind of source is a file in readers/ that registers itself.
#pragma once

#include <functional>
#include <memory>

#include "base/files.h"
#include "data/columns.h"
#include "data/record.h"
#include "proto/source.pb.h"

namespace halyard {

// What a reader may need to make out a file's columns.
struct ColumnHints {
  // The names that will be asked for, by which a header is known.
  Names needed;
  // The job's data.columns.
  Names declared;
  // Those of `declared` that a file may lack: the labels, when predicting.
  Names optional;
};

// Opens one of a source's files, when its turn comes.
using ReaderOpener = std::function<absl::StatusOr<std::unique_ptr<RecordReader>>(const ColumnHints&)>;
using ReaderOpeners = absl::StatusOr<std::vector<ReaderOpener>>;

// Define one at namespace scope.
struct ReaderRegistration {
  ReaderRegistration(proto::Source::FormatCase format, ReaderOpeners (*list)(const proto::Source&));
};

// For a format whose files stand alone: an opener for each that `patterns` match.
ReaderOpeners OneForEachFile(
    const google::protobuf::RepeatedPtrField<std::string>& patterns,
    const std::function<absl::StatusOr<std::unique_ptr<RecordReader>>(const Path&, const ColumnHints&)>& open);

// The records of all of a source's files, in order. Files may have their columns in different orders.
class SourceReader {
 public:
  static absl::StatusOr<SourceReader> Open(const proto::Source& source, ColumnHints hints);

  // Of the file being read.
  const Names& columns() const { return reader_->columns(); }
  std::string Name() const { return reader_->Name(); }

  // Chooses what fields() holds. Call it before Next.
  absl::Status Select(Names names);

  // As in RecordReader.
  absl::StatusOr<bool> Next();
  Fields fields() const { return fields_; }
  std::string Where() const { return reader_->Where(); }
  std::string Hint() const { return reader_->Hint(); }

 private:
  SourceReader() = default;

  // Passes over files with no columns, unless it is the last.
  absl::Status OpenNextFile();

  std::vector<ReaderOpener> openers_;
  size_t opened_ = 0;
  ColumnHints hints_;
  std::unique_ptr<RecordReader> reader_;
  std::vector<int> wanted_;
  std::vector<Field> fields_;
};

}  // namespace halyard
