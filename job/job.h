// Reads job files. A returned job is valid as far as can be told without its data and its cluster, and has every
// default that does not depend on them.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "proto/job.pb.h"

namespace halyard {

// `overrides` are path=value words from the command line. If the file is a copy, its relative paths are taken from the
// `original`, which has the same file name.
absl::StatusOr<proto::Job> LoadJob(const Path& file, const std::vector<std::string>& overrides = {},
                                   const Path& original = {});

// `base` resolves relative file names.
absl::StatusOr<proto::Job> ParseJob(Json json, const Path& base);

// The plain job that a study's trial runs. `parameters` holds values by path.
absl::StatusOr<proto::Job> TrialJob(const proto::Job& study, const Json& parameters);

// The names of the metrics that a run of this job reports.
std::vector<std::string> MetricNames(const proto::Job& job);

// Bad input unless the metric is one of them.
absl::Status CheckProduces(const proto::Job& job, const std::string& metric);

}  // namespace halyard
