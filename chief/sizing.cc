#include "chief/sizing.h"

#include <algorithm>
#include <climits>
#include <map>

#include "base/text.h"
#include "job/job.h"
#include "tuner/space.h"

namespace halyard {
namespace {

// Below these, splitting the work costs more than it gains.
constexpr int kLeastExamplesPerWorker = 32;
constexpr double kLeastFlopsPerThread = 10e6;

int DeclaredReplicas(const proto::Job& job) {
  return job.topology().workers() * std::max(1.0, job.topology().gpus_per_worker());
}

int ParallelTrials(const proto::Job& job) { return job.has_tune() ? job.tune().parallel_trials() : 1; }

// What a study's trials ask for where its space tunes their topology; otherwise zeros.
struct TunedTopology {
  int least_workers = 0;
  int most_workers = 0;
  int most_ps = 0;
};

// The tuner reports whatever is wrong with the space.
TunedTopology TunedTopologyOf(const proto::Job& job) {
  TunedTopology tuned;
  const absl::StatusOr<Space> space = Space::Create(job.tune());
  if (!space.ok() ||
      std::ranges::none_of(space->paths(), [](const std::string& path) { return path.starts_with("topology"); }))
    return tuned;
  for (const Setting& setting : space->Extremes()) {
    const proto::Topology topology = TrialJob(job, space->ToJson(setting)).value_or(job).topology();
    tuned.most_ps = std::max(tuned.most_ps, topology.ps());
    tuned.most_workers = std::max(tuned.most_workers, topology.workers());
    if (topology.has_workers() && (tuned.least_workers == 0 || topology.workers() < tuned.least_workers))
      tuned.least_workers = topology.workers();
  }
  return tuned;
}

// A dynamic cluster does not say how many workers it will have, and the time of their arrival must not size a job.
int WorkersFor(const proto::Cluster& cluster, const proto::Job& job) {
  constexpr int kMostByDefault = 8;
  const int listed = CountOf(cluster, Role::kWorker);
  if (!cluster.dynamic()) return listed;
  const int each = std::max(job.topology().workers(), TunedTopologyOf(job).most_workers);
  const int asked = std::max(each, job.training().slots());
  if (job.tune().has_parallel_trials()) return std::max(listed, std::max(each, 1) * job.tune().parallel_trials());
  if (listed > (cluster.has_leading_worker() ? 1 : 0)) return std::max(listed, each);
  if (job.has_tune()) return std::max(each, kMostByDefault);
  if (asked > 0) return asked;
  if (job.training().mode() == proto::Training::async) return kMostByDefault;
  return std::clamp<int>(job.training().batch_size() / kLeastExamplesPerWorker, 2, kMostByDefault);
}

}  // namespace

int MostTrials(const proto::Job& job) { return job.tune().has_max_trials() ? job.tune().max_trials() : INT_MAX; }

proto::Cluster ClusterFor(const proto::Job& job, int cores, bool has_gpu) {
  const TunedTopology tuned = TunedTopologyOf(job);
  proto::Topology topology = job.topology();
  if (tuned.least_workers > 0) topology.set_workers(tuned.least_workers);
  const auto cluster_of = [&](int ps, int workers) {
    return LocalCluster(std::max(ps, tuned.most_ps), std::max(workers, tuned.most_workers));
  };
  // One process can drive all of a machine's GPUs, for any number of trials.
  if (has_gpu && (!topology.has_gpus_per_worker() || topology.gpus_per_worker() > 0)) {
    return cluster_of(topology.has_ps() ? topology.ps() : 1, std::max(1, topology.workers()));
  }
  const int room = std::max(1, cores / std::max(1, topology.threads_per_replica()));
  int trials = 1;
  if (job.has_tune()) {
    const int fitting = std::max(1, room / std::max(1, topology.workers()));
    trials = std::min(MostTrials(job), job.tune().has_parallel_trials() ? job.tune().parallel_trials() : fitting);
  }
  const int useful =
      job.training().has_slots() ? job.training().slots() : job.training().batch_size() / kLeastExamplesPerWorker;
  const int workers = topology.has_workers() ? topology.workers() : std::max(1, std::min(room / trials, useful));
  return cluster_of(topology.has_ps() ? topology.ps() * trials : 1, workers * trials);
}

proto::Cluster ClusterOfRanks(const proto::Job& job, int ranks, const Address& chief) {
  const TunedTopology tuned = TunedTopologyOf(job);
  const int ps_each = std::max(job.topology().ps(), tuned.most_ps);
  const int workers_each = std::max(job.topology().workers(), tuned.most_workers);
  int trials = 1;
  if (job.has_tune()) {
    const int fitting = std::max(1, (ranks - 1) / (ps_each + std::max(workers_each, 1)));
    trials = std::min(MostTrials(job), job.tune().has_parallel_trials() ? job.tune().parallel_trials() : fitting);
  }
  const int64_t wanted = int64_t{workers_each} * trials;
  // Trials can share a ps, but not a worker.
  const int64_t spare = ranks - std::max<int64_t>(wanted, trials);
  const int ps = std::min<int64_t>(std::clamp<int64_t>(spare, ps_each, int64_t{ps_each} * trials), ranks - 1);
  const std::string anywhere = Address{chief.IsLoopback() ? chief.host : Address::kUnknownHost, 0}.Text();
  proto::Cluster cluster;
  proto::Cluster::Roles& roles = *cluster.mutable_cluster();
  roles.add_chief(chief.Text());
  if (wanted == 0 || wanted > ranks - 1 - ps) {
    cluster.set_leading_worker(0);
    roles.add_worker(chief.Text());
  }
  for (int rank = 1; rank < ranks; ++rank) *(rank <= ps ? roles.add_ps() : roles.add_worker()) = anywhere;
  return cluster;
}

absl::Status FitTopology(const proto::Cluster& cluster, proto::Job& job) {
  const int ps = CountOf(cluster, Role::kPs);
  const int workers = WorkersFor(cluster, job);
  proto::Topology& topology = *job.mutable_topology();
  const TunedTopology tuned = TunedTopologyOf(job);
  if (tuned.least_workers > 0) topology.set_workers(tuned.least_workers);
  const int most_ps = std::max(topology.ps(), tuned.most_ps);
  const int most_workers = std::max(topology.workers(), tuned.most_workers);
  if (most_ps > ps || most_workers > workers) {
    const bool lacks_ps = most_ps > ps;
    return BadInput("topology.", lacks_ps ? "ps" : "workers", " is ", lacks_ps ? most_ps : most_workers,
                    ", but the cluster has ", lacks_ps ? Count(ps, "ps") : Count(workers, "worker"));
  }
  if (job.has_tune()) {
    proto::Tune& tune = *job.mutable_tune();
    const int fitting = std::min(workers / std::max(1, topology.workers()), MostTrials(job));
    tune.set_parallel_trials(tune.has_parallel_trials() ? std::min(tune.parallel_trials(), fitting) : fitting);
  }
  if (!topology.has_workers()) topology.set_workers(workers / ParallelTrials(job));
  if (!topology.has_ps()) topology.set_ps(std::max(std::min(ps, 1), ps / ParallelTrials(job)));
  return absl::OkStatus();
}

void FitTraining(proto::Job& job) {
  proto::Training& training = *job.mutable_training();
  if (training.mode() == proto::Training::sync) {
    if (!training.has_slots()) training.set_slots(DeclaredReplicas(job));
  } else if (!training.has_max_staleness()) {
    // The least that lets every replica work at once. Looser bounds make the final accuracy vary much more.
    training.set_max_staleness(DeclaredReplicas(job) - 1);
  }
}

int ReplicasOf(const proto::Job& job) {
  return job.training().has_slots() ? std::min(DeclaredReplicas(job), job.training().slots()) : DeclaredReplicas(job);
}

int ThreadsPerReplica(const proto::Job& job, const std::vector<proto::Hello>& workers, double flops) {
  const size_t busy = std::min<size_t>(workers.size(), ReplicasOf(job) * ParallelTrials(job));
  // Slurm and MPI bind each worker to cores of its own.
  const auto cores_of = [&](size_t i) { return std::pair(workers[i].machine(), workers[i].core_set()); };
  std::map<std::pair<std::string, std::string>, int> sharers;
  for (size_t i = 0; i < busy; ++i) ++sharers[cores_of(i)];
  int threads = std::min(flops / kLeastFlopsPerThread, 1024.0);
  for (size_t i = 0; i < busy; ++i) {
    threads = std::min(threads, workers[i].cores() / sharers[cores_of(i)]);
  }
  return std::max(1, threads);
}

std::vector<std::string> SizingNotes(const proto::Cluster& cluster, const proto::Job& asked, const proto::Job& job) {
  std::vector<std::string> notes;
  const int trials = ParallelTrials(job);
  if (std::min(asked.tune().parallel_trials(), MostTrials(asked)) > trials) {
    notes.push_back(absl::StrCat("tune.parallel_trials is ", asked.tune().parallel_trials(),
                                 ", but the cluster has room for ", trials));
  }
  const int idle_ps = std::max(0, CountOf(cluster, Role::kPs) - job.topology().ps() * trials);
  const int idle_workers = std::max(0, CountOf(cluster, Role::kWorker) - job.topology().workers() * trials);
  if (idle_ps + idle_workers > 0 && TunedTopologyOf(job).most_workers == 0) {
    notes.push_back(
        absl::StrCat("the topology leaves ", Count(idle_ps, "ps"), " and ", Count(idle_workers, "worker"), " idle"));
  }
  if (cluster.dynamic() && !job.has_tune() && !asked.topology().has_workers()) {
    notes.push_back(absl::StrCat("workers may come and go; up to ", job.topology().workers(),
                                 " train at once (topology.workers), and any more are spares"));
  }
  if (const int spares = DeclaredReplicas(job) - ReplicasOf(job); spares > 0) {
    notes.push_back(absl::StrCat("training.slots is ", job.training().slots(), ", which leaves ",
                                 Count(spares, job.topology().gpus_per_worker() > 1 ? "GPU" : "worker"), " spare"));
  }
  return notes;
}

}  // namespace halyard
