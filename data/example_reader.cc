#include "data/example_reader.h"

#include "base/console.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/thread_team.h"

namespace halyard {

// A copy that outlasts the reader's next record.
struct ExampleReader::HeldRecord {
  // Returns the bytes that it holds.
  int64_t Take(const SourceReader& source, absl::Status read, int64_t row_bytes) {
    status = std::move(read);
    where = source.Where();
    hint = source.Hint();
    row.resize(row_bytes);
    fields.assign(source.fields().begin(), status.ok() ? source.fields().end() : source.fields().begin());
    contents.assign(fields.size(), {});
    int64_t held = row_bytes;
    for (size_t i = 0; i < fields.size(); ++i) {
      fields[i].bytes = contents[i].first = std::string(fields[i].bytes);
      if (fields[i].shape != nullptr) fields[i].shape = &(contents[i].second = *fields[i].shape);
      held += fields[i].bytes.size();
    }
    return held;
  }

  absl::Status status;
  std::string where;
  std::string hint;
  std::vector<char> row;
  std::vector<Field> fields;
  std::vector<std::pair<std::string, Shape>> contents;
};

absl::StatusOr<ExampleReader> ExampleReader::Open(const proto::Source& source, const proto::Data& data,
                                                  Preprocessor& preprocessor, const Names& kept) {
  const Names declared(data.columns().begin(), data.columns().end());
  ASSIGN_OR_RETURN(SourceReader records, SourceReader::Open(source, preprocessor.HintsFor(declared)));
  if (records.columns().empty()) return BadInput(records.Name(), " is empty");
  ExampleReader reader(std::move(records), preprocessor);
  const Names& available = reader.source_.columns();
  ASSIGN_OR_RETURN(Names columns, In(reader.source_.Name(), preprocessor.ChooseColumns(available)));
  Names taken = kept;
  ASSIGN_OR_RETURN(reader.kept_, In(reader.source_.Name(), ExpandPatterns(kept, available, taken)));
  columns.append_range(reader.kept_);
  RETURN_IF_ERROR(reader.source_.Select(std::move(columns)));
  return reader;
}

absl::Status ExampleReader::ForEach(Visitor visit) {
  const bool in_parallel = preprocessor_->has_slow_inputs() && UsableCores() > 1;
  while (!in_parallel || !preprocessor_->adapted()) {
    const absl::StatusOr<bool> found = source_.Next();
    if (found.ok() ? !*found : !IsBadRecord(found.status())) return found.status();
    RETURN_IF_ERROR(VisitCurrent(found.status(), visit));
  }
  return VisitRestInParallel(visit);
}

absl::Status ExampleReader::VisitCurrent(absl::Status read, Visitor visit) {
  const Fields fields = read.ok() ? source_.fields() : Fields();
  absl::Status status = std::move(read);
  if (status.ok() && !preprocessor_->adapted())
    status = preprocessor_->Adapt(fields.first(fields.size() - kept_.size()));
  if (status.ok()) {
    row_.resize(preprocessor_->form().row_bytes);
    status = preprocessor_->EncodeSlowInputs(fields, row_.data());
  }
  return Finish(
      std::move(status), fields, [&] { return source_.Where(); }, [&] { return source_.Hint(); }, row_, visit);
}

absl::Status ExampleReader::VisitRestInParallel(Visitor visit) {
  constexpr int kRecordsPerThread = 32;
  constexpr int64_t kBytesPerThread = 8 << 20;
  const int threads = UsableCores();
  ThreadTeam team(threads);
  std::vector<HeldRecord> held(kRecordsPerThread * threads);
  // An error that ends the reading waits until the records before it have had their turn.
  std::optional<absl::Status> end;
  while (!end) {
    size_t count = 0;
    for (int64_t bytes = 0; !end && count < held.size() && bytes < kBytesPerThread * threads;) {
      const absl::StatusOr<bool> found = source_.Next();
      if (found.ok() ? !*found : !IsBadRecord(found.status())) {
        end = found.status();
      } else {
        bytes += held[count++].Take(source_, found.status(), preprocessor_->form().row_bytes);
      }
    }
    team.ForEach(count, [&](int64_t i) {
      if (held[i].status.ok()) held[i].status = preprocessor_->EncodeSlowInputs(held[i].fields, held[i].row.data());
    });
    for (HeldRecord& record : std::span(held).first(count)) {
      RETURN_IF_ERROR(Finish(
          record.status, record.fields, [&] { return record.where; }, [&] { return record.hint; }, record.row, visit));
      record.contents.clear();
    }
  }
  return *end;
}

absl::Status ExampleReader::Finish(absl::Status status, Fields fields, LabelEncoder::Where where,
                                   LabelEncoder::Where hint, std::vector<char>& row, Visitor visit) {
  const Fields kept = fields.empty() ? fields : fields.last(kept_.size());
  if (status.ok()) {
    labels_.resize(preprocessor_->form().label_width);
    status = preprocessor_->Encode(fields.first(fields.size() - kept.size()), where, row.data(), labels_.data());
  }
  if (status.ok()) return visit({.features = {row.data(), row.size()}, .labels = labels_, .kept = kept});
  if (!IsBadRecord(status)) return In(where(), status);
  const std::string advice = hint();
  return visit(
      {.problem = BadRecord(where(), ": ", status.message(), advice.empty() ? "" : "; ", advice), .kept = kept});
}

absl::Status BadRecords::Add(const absl::Status& problem) {
  constexpr int64_t kMostPrinted = 100;
  if (count_ == allowed_) {
    if (allowed_ == 0) return BadInput(problem.message(), " (", setting_, " lets bad records be left out)");
    return BadInput(problem.message(), " (with it, there are more bad records than the ", Grouped(allowed_), " that ",
                    setting_, " allows)");
  }
  ++count_;
  if (!quiet_ && count_ <= kMostPrinted) Warn(absl::StrCat("warning: bad record: ", problem.message()));
  if (!quiet_ && count_ == kMostPrinted + 1) Warn("warning: further bad records are only counted");
  return absl::OkStatus();
}

}  // namespace halyard
