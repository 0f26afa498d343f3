// The defaults and checks of a job's `data` section that need no data.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "proto/job.pb.h"

namespace halyard {

inline constexpr int64_t kMaxClasses = 100'000;

absl::Status CompleteData(proto::Job& job);

// `path` names it in errors.
absl::Status CheckSource(const proto::Source& source, absl::string_view path);

bool HasValidation(const proto::Data& data);

// Whether its files name their own columns. Other sources have "features" and "label".
bool NamesItsColumns(const proto::Source& source);

// The columns that each names, patterns and all.
std::vector<std::string> ColumnsOf(const proto::InputSpec& input);
std::vector<std::string> ColumnsOf(const proto::Label& label);

}  // namespace halyard
