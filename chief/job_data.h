#pragma once

#include <optional>

#include "base/json.h"
#include "data/dataset.h"
#include "data/schedule.h"
#include "nn/model.h"
#include "proto/job.pb.h"

namespace halyard {

// A job's data, as the chief read it.
struct JobData {
  Dataset train;
  std::optional<Dataset> validation;
  std::optional<Dataset> test;

  static absl::StatusOr<JobData> Read(const proto::Data& data);

  std::string Fingerprint() const;

  proto::JobDataInfo Info() const;

  // What result.json says of the data.
  Json ResultFields() const;

  // Null if neither has that fingerprint.
  const Dataset* Find(const std::string& fingerprint) const;

  DataSchedule ScheduleFor(const proto::Job& job) const;

  // The training step of one slot. Bad input if the model does not fit itself or the data, labels included.
  absl::StatusOr<Model> ModelFor(const proto::Job& job) const;
};

}  // namespace halyard
