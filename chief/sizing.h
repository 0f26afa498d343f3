// The fixed rules that fit a job to a cluster. They use no timing, so a job is sized the same way every time.
#pragma once

#include <vector>

#include "base/status.h"
#include "job/cluster.h"
#include "proto/control.pb.h"
#include "proto/job.pb.h"

namespace halyard {

// How many trials a study may start, at most.
int MostTrials(const proto::Job& job);

// For a job with no cluster file: its topology times its parallel trials, or else enough to fill `cores`.
proto::Cluster ClusterFor(const proto::Job& job, int cores, bool has_gpu = false);

// For a job on so many processes of srun or mpirun. Rank 0 is the chief, the next are the topology's ps, and the rest
// are workers. Rank 0 trains too, unless the topology has enough workers without it.
proto::Cluster ClusterOfRanks(const proto::Job& job, int ranks, const Address& chief);

// Fills in topology.ps, topology.workers and tune.parallel_trials. Bad input if a topology can never fit.
absl::Status FitTopology(const proto::Cluster& cluster, proto::Job& job);

// Fills in training.slots or training.max_staleness, for a job that is not a study.
void FitTraining(proto::Job& job);

// How many replicas of one topology train. The others are spares.
int ReplicasOf(const proto::Job& job);

// Shares each machine's cores evenly among its busy workers, and gives no replica more threads than a step of
// `flops` can use. `workers` are the cluster's, by index.
int ThreadsPerReplica(const proto::Job& job, const std::vector<proto::Hello>& workers, double flops);

// What the user should know about hosts and trials that the sizing leaves idle. `asked` is the job before sizing.
std::vector<std::string> SizingNotes(const proto::Cluster& cluster, const proto::Job& asked, const proto::Job& job);

}  // namespace halyard
