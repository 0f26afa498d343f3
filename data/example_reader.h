#pragma once

#include "absl/functional/function_ref.h"
#include "data/preprocessor.h"
#include "data/source.h"

namespace halyard {

// What became of one record. It lasts for one call.
struct Example {
  // Why it is a bad record, and where. All else is then empty, but for `kept` if the record could be taken apart.
  absl::Status problem;
  absl::string_view features;
  std::span<const float> labels;
  Fields kept;
};

// Reads a source through a preprocessor, in bounded memory. Images are decoded on all cores.
class ExampleReader {
 public:
  using Visitor = absl::FunctionRef<absl::Status(const Example&)>;

  // `data` gives the columns of files with no header. `kept` names columns to pass on as they are, and may hold
  // patterns.
  static absl::StatusOr<ExampleReader> Open(const proto::Source& source, const proto::Data& data,
                                            Preprocessor& preprocessor, const Names& kept = {});

  // Of the file being read.
  std::string Name() const { return source_.Name(); }
  const Names& kept() const { return kept_; }

  // Shows `visit` every record, in order, until it returns an error. Call it once.
  absl::Status ForEach(Visitor visit);

 private:
  struct HeldRecord;

  ExampleReader(SourceReader source, Preprocessor& preprocessor)
      : source_(std::move(source)), preprocessor_(&preprocessor) {}

  // `read` is what Next said of the record.
  absl::Status VisitCurrent(absl::Status read, Visitor visit);
  absl::Status VisitRestInParallel(Visitor visit);
  // Encodes what EncodeSlowInputs has left, unless `status` is an error already.
  absl::Status Finish(absl::Status status, Fields fields, LabelEncoder::Where where, LabelEncoder::Where hint,
                      std::vector<char>& row, Visitor visit);

  SourceReader source_;
  Preprocessor* preprocessor_;
  Names kept_;
  std::vector<char> row_;
  std::vector<float> labels_;
};

// Counts bad records against what the user allows.
class BadRecords {
 public:
  // `setting` is how the user would allow more. The first few are printed unless `quiet`.
  BadRecords(int64_t allowed, std::string setting, bool quiet = false)
      : allowed_(allowed), setting_(std::move(setting)), quiet_(quiet) {}

  // Bad input, if it is one too many.
  absl::Status Add(const absl::Status& problem);

  int64_t count() const { return count_; }

 private:
  int64_t allowed_;
  std::string setting_;
  bool quiet_;
  int64_t count_ = 0;
};

}  // namespace halyard
