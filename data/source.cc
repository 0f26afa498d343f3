#include "data/source.h"

#include <map>

namespace halyard {
namespace {

std::map<proto::Source::FormatCase, ReaderFunction>& Readers() {
  static auto* const readers = new std::map<proto::Source::FormatCase, ReaderFunction>;
  return *readers;
}

}  // namespace

ReaderRegistration::ReaderRegistration(proto::Source::FormatCase format, ReaderFunction function) {
  Readers()[format] = function;
}

absl::StatusOr<Dataset> ReadSource(const proto::Source& source) {
  const auto reader = Readers().find(source.format_case());
  if (reader == Readers().end()) return Failure("this build cannot read that kind of data");
  ASSIGN_OR_RETURN(Dataset dataset, reader->second(source));
  dataset.Seal();
  return dataset;
}

}  // namespace halyard
