// A job and its records as trackers and reports show them.
#pragma once

#include "base/json.h"
#include "proto/job.pb.h"

namespace halyard {

// A file's name, without the options of an rclone connection string, which may hold keys.
std::string PublicName(const std::string& name);

// With such names, and without the values of command.environment, which may be secrets too.
Json PublicJob(const proto::Job& job);

// The numbers of a metrics.jsonl record, but for those that only say when it was written.
Json MeasurementsIn(const Json& record);

}  // namespace halyard
