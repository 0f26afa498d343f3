#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "proto/control.pb.h"
#include "proto/job.pb.h"

namespace halyard {

// Fills in topology.gpus_per_worker and, on GPUs, sizes a study by its cards and not by its worker processes.
// `asked` is the job before FitTopology, `workers` are the cluster's by index, and `replica_bytes` is the memory that
// one replica of the model needs. Bad input, saying why, if a GPU that the job needs is missing.
absl::Status FitGpus(const proto::Job& asked, const std::vector<proto::Hello>& workers, int64_t replica_bytes,
                     proto::Job& job);

// "cpu", or the names of the cards that the job will use.
std::string DeviceOf(const proto::Job& job, const std::vector<proto::Hello>& workers);

}  // namespace halyard
