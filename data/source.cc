#include "data/source.h"

#include <map>

#include "data/glob.h"

namespace halyard {
namespace {

auto& Readers() {
  static auto* const readers = new std::map<proto::Source::FormatCase, ReaderOpeners (*)(const proto::Source&)>;
  return *readers;
}

}  // namespace

ReaderRegistration::ReaderRegistration(proto::Source::FormatCase format, ReaderOpeners (*list)(const proto::Source&)) {
  Readers()[format] = list;
}

ReaderOpeners OneForEachFile(
    const google::protobuf::RepeatedPtrField<std::string>& patterns,
    const std::function<absl::StatusOr<std::unique_ptr<RecordReader>>(const Path&, const ColumnHints&)>& open) {
  ASSIGN_OR_RETURN(const std::vector<Path> files, ExpandGlobs({patterns.begin(), patterns.end()}));
  std::vector<ReaderOpener> openers;
  openers.reserve(files.size());
  for (const Path& file : files) openers.emplace_back(std::bind_front(open, file));
  return openers;
}

absl::StatusOr<SourceReader> SourceReader::Open(const proto::Source& source, ColumnHints hints) {
  const auto list = Readers().find(source.format_case());
  if (list == Readers().end()) return Failure("this build cannot read that kind of data");
  SourceReader reader;
  ASSIGN_OR_RETURN(reader.openers_, list->second(source));
  if (reader.openers_.empty()) return BadInput("it names no file");
  reader.hints_ = std::move(hints);
  RETURN_IF_ERROR(reader.OpenNextFile());
  return reader;
}

absl::Status SourceReader::Select(Names names) {
  fields_.resize(names.size());
  hints_.needed = std::move(names);
  if (columns().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(wanted_, In(Name(), FindColumns(columns(), hints_.needed)));
  return absl::OkStatus();
}

absl::StatusOr<bool> SourceReader::Next() {
  while (true) {
    absl::StatusOr<bool> found = columns().empty() ? false : reader_->Next(wanted_, fields_.data());
    if (!found.ok() || *found || opened_ == openers_.size()) return found;
    RETURN_IF_ERROR(OpenNextFile());
    RETURN_IF_ERROR(Select(hints_.needed));
  }
}

absl::Status SourceReader::OpenNextFile() {
  do {
    ASSIGN_OR_RETURN(reader_, openers_[opened_++](hints_));
  } while (columns().empty() && opened_ < openers_.size());
  return absl::OkStatus();
}

}  // namespace halyard
