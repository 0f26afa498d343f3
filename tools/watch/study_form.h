// The form by which `halyard serve` starts a study.
#pragma once

#include "base/json.h"
#include "proto/job.pb.h"

namespace halyard {

// What the form offers for a job: its metrics, the values that a space could vary by path, and its own settings.
Json FormFor(const proto::Job& model);

// The study that a filled form asks for, as a job file. The form sets only the fields that it shows: an object with
// `name`, `tune`, `training` and `topology`. `has_run` says that the model is a job folder's, sized for its own
// cluster.
absl::StatusOr<Json> StudyFrom(const proto::Job& model, bool has_run, const Json& form);

}  // namespace halyard
