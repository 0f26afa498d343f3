#pragma once

#include "base/files.h"
#include "proto/source.pb.h"

namespace halyard {

// A job's `data` section from its JSON, checked and with its defaults. File names are taken from `folder`.
absl::StatusOr<proto::Data> DataSpecFromText(absl::string_view json, const Path& folder);

}  // namespace halyard
