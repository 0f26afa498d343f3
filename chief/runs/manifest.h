// What a run's checkpoints say of it.
#pragma once

#include "chief/job_data.h"
#include "storage/checkpoint.h"

namespace halyard {

proto::Manifest ManifestOf(const proto::Job& job, const JobData& data, const Model& model,
                           const proto::Progress& progress);

// Bad input unless a run of this job can go on from the checkpoint.
absl::Status CheckIsOf(const proto::Job& job, const Model& model, const Checkpoint& checkpoint);

}  // namespace halyard
