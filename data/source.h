// Each file in readers/ registers the function that reads one kind of source.
#pragma once

#include "data/dataset.h"
#include "proto/job.pb.h"

namespace halyard {

// Returns the data set unsealed. Errors name the file and count as bad input.
using ReaderFunction = absl::StatusOr<Dataset> (*)(const proto::Source& source);

// Define one at namespace scope.
struct ReaderRegistration {
  ReaderRegistration(proto::Source::FormatCase format, ReaderFunction function);
};

absl::StatusOr<Dataset> ReadSource(const proto::Source& source);

}  // namespace halyard
