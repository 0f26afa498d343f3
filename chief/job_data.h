#pragma once

#include <string>

#include "base/json.h"
#include "data/load.h"
#include "data/schedule.h"
#include "nn/model.h"
#include "proto/job.pb.h"

namespace halyard {

// A job's data, as the chief read it.
struct JobData : LoadedData {
  // It ends early on an interrupt.
  static absl::StatusOr<JobData> Read(const proto::Data& data);

  // Covers all of the `data` section that can change a result: the examples, how they were prepared, their order and
  // their augmentation. File names are no part of it.
  const std::string& Fingerprint() const { return fingerprint; }

  proto::JobDataInfo Info() const;

  // What result.json says of the data.
  Json ResultFields() const;

  // Null if no data set has that fingerprint.
  const Dataset* Find(const std::string& dataset_fingerprint) const;

  DataSchedule ScheduleFor(const proto::Job& job) const;

  // The training step of one slot. Bad input if the model does not fit itself or the data, labels included.
  absl::StatusOr<Model> ModelFor(const proto::Job& job) const;

  // How long a slow worker may take to read it too, and then to fetch it after all.
  double MostSecondsToLoad() const;

  std::string fingerprint;
  double seconds_to_read = 0;
};

// Bad input, saying where it is, if there is a label that this loss cannot take from a model with so many outputs.
absl::Status CheckLabels(const LabelRange& labels, const proto::Label& spec, const proto::Loss& loss, int outputs);

}  // namespace halyard
