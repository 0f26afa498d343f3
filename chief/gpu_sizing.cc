#include "chief/gpu_sizing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "absl/strings/str_join.h"
#include "base/portable.h"
#include "base/text.h"
#include "chief/sizing.h"

namespace halyard {
namespace {

using Workers = std::span<const proto::Hello>;

// Enough small models to fill a large card. No other number has been timed.
constexpr int kMostTrialsPerCard = 8;
// A study's largest trial may be this many times its own settings' model.
constexpr int kMemoryMargin = 4;
constexpr int kLeastExamplesPerReplica = 32;

// A study may place its trials on any worker.
Workers Used(const proto::Job& job, Workers workers) {
  return job.has_tune() ? workers : workers.first(std::min<size_t>(workers.size(), job.topology().workers()));
}

std::set<std::string> CardsOf(Workers workers) {
  std::set<std::string> cards;
  for (const proto::Hello& worker : workers) {
    for (const proto::Hello::Gpu& gpu : worker.gpus()) cards.insert(gpu.id());
  }
  return cards;
}

// The worker with the fewest cards to itself, and how many workers it shares them with, itself included.
std::pair<const proto::Hello*, int> MostCrowded(Workers workers) {
  std::map<std::set<std::string>, int> sharers;
  for (const proto::Hello& worker : workers) ++sharers[CardsOf({&worker, 1})];
  const auto sharing = [&](const proto::Hello& worker) { return sharers[CardsOf({&worker, 1})]; };
  const proto::Hello& worker = *std::ranges::min_element(
      workers, {}, [&](const proto::Hello& each) { return static_cast<double>(each.gpus_size()) / sharing(each); });
  return {&worker, sharing(worker)};
}

int WorkersThatFit(int cards, double gpus_per_worker) {
  // The margin lets three workers have 0.3333334 each.
  return gpus_per_worker >= 1 ? cards / gpus_per_worker
                              : cards * std::floor(std::min(1 / gpus_per_worker, 4096.0) + 1e-6);
}

absl::Status FitPlainJob(Workers workers, proto::Job& job) {
  proto::Topology& topology = *job.mutable_topology();
  const auto [worker, sharers] = MostCrowded(workers);
  const int cards = worker->gpus_size();
  if (!topology.has_gpus_per_worker()) {
    const int useful = std::max<int>(1, job.training().batch_size() / kLeastExamplesPerReplica / workers.size());
    topology.set_gpus_per_worker(cards >= sharers ? std::min(cards / sharers, useful) : 1.0 / DivideUp(sharers, cards));
  }
  const double each = topology.gpus_per_worker();
  if (WorkersThatFit(cards, each) >= sharers) return absl::OkStatus();
  return BadInput("topology.gpus_per_worker is ", each, ", but ", worker->host_name(), " has ", Count(cards, "GPU"),
                  " for ", Count(sharers, "worker"), "; a fraction, such as ", 1.0 / DivideUp(sharers, cards),
                  ", lets workers share a card");
}

absl::Status FitStudy(const proto::Job& asked, Workers workers, int64_t replica_bytes, proto::Job& job) {
  proto::Topology& topology = *job.mutable_topology();
  if (!asked.topology().has_workers()) topology.set_workers(1);
  const int cards = CardsOf(workers).size();
  int trials = asked.tune().parallel_trials();
  if (!topology.has_gpus_per_worker()) {
    const int64_t fitting = workers[0].gpus(0).memory_bytes() / (kMemoryMargin * replica_bytes);
    if (trials == 0) {
      trials = std::max<int>(
          1, cards * std::clamp<int64_t>(fitting, 1, kMostTrialsPerCard * topology.workers()) / topology.workers());
    }
    trials = std::min(trials, MostTrials(job));
    topology.set_gpus_per_worker(1.0 / DivideUp(trials * topology.workers(), cards));
  }
  const double each = topology.gpus_per_worker();
  const int room = WorkersThatFit(cards, each) / topology.workers();
  if (room == 0) {
    return BadInput("a trial needs ", each * topology.workers(),
                    " GPUs (topology.gpus_per_worker for each worker), but the cluster has ", cards);
  }
  job.mutable_tune()->set_parallel_trials(std::min({trials == 0 ? room : trials, room, MostTrials(job)}));
  return absl::OkStatus();
}

// The field that makes a GPU necessary, or null.
const char* WhyNeeded(const proto::Job& job) {
  if (job.topology().gpus_per_worker() > 0) return "topology.gpus_per_worker";
  return job.topology().variables() == proto::Topology::gpu ? "topology.variables" : nullptr;
}

}  // namespace

absl::Status FitGpus(const proto::Job& asked, const std::vector<proto::Hello>& workers, int64_t replica_bytes,
                     proto::Job& job) {
  const Workers used = Used(job, workers);
  const char* why = WhyNeeded(job);
  const bool refused = job.topology().has_gpus_per_worker() && job.topology().gpus_per_worker() == 0;
  if (refused && why != nullptr) return BadInput(why, " needs a GPU, but topology.gpus_per_worker is 0");
  if (refused || (why == nullptr && CardsOf(used).empty())) {
    job.mutable_topology()->set_gpus_per_worker(0);
    return absl::OkStatus();
  }
  for (const proto::Hello& worker : used) {
    if (!worker.gpus().empty()) continue;
    return BadInput(why != nullptr ? absl::StrCat(why, " needs a GPU") : "other workers have GPUs", ", but worker ",
                    worker.index(), " on ", worker.host_name(), " has none: ", worker.why_no_gpu(),
                    "; topology.gpus_per_worker=0 trains on the CPU");
  }
  return job.has_tune() ? FitStudy(asked, used, replica_bytes, job) : FitPlainJob(used, job);
}

std::string DeviceOf(const proto::Job& job, const std::vector<proto::Hello>& workers) {
  if (job.topology().gpus_per_worker() == 0) return "cpu";
  std::set<std::string> names;
  for (const proto::Hello& worker : Used(job, workers)) {
    for (const proto::Hello::Gpu& gpu : worker.gpus()) names.insert(gpu.name());
  }
  return absl::StrJoin(names, ", ");
}

}  // namespace halyard
