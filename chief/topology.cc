// How a topology is laid out and put to work. regrouping.cc has how its replicas change.
#include "chief/topology.h"

#include <set>

#include "absl/strings/str_join.h"
#include "chief/footprint.h"
#include "chief/interrupt.h"
#include "chief/sizing.h"
#include "nn/metrics.h"
#include "optim/update_plan.h"
#include "ps/segments.h"
#include "ps/spec_check.h"
#include "storage/remote/local_copy.h"
#include "worker/lease.h"
#include "worker/model_sharding.h"

namespace halyard {
namespace {

// An update of less than this is over before another thread could wake.
constexpr int64_t kLeastFloatsPerUpdateThread = 4 * kBlockFloats;

int CountOnMachine(const Hosts& hosts, const HostHandle& host) {
  return std::ranges::count(hosts, host.hello().machine(), [](const auto& other) { return other->hello().machine(); });
}

int ReplicasPerWorker(const proto::Job& job) { return std::max(1.0, job.topology().gpus_per_worker()); }

}  // namespace

absl::StatusOr<std::unique_ptr<Topology>> Topology::Place(const Plan& plan) {
  const proto::Topology& asked = plan.job.topology();
  // Spares stay with the roster until they are needed.
  const Demand demand = {asked.ps(),
                         DivideUp(ReplicasOf(plan.job), ReplicasPerWorker(plan.job)),
                         asked.gpus_per_worker(),
                         plan.context.trials_per_worker,
                         plan.recoveries.on_probation(),
                         plan.context.replica_role};
  ASSIGN_OR_RETURN(Placement placement, plan.context.roster.Acquire(demand));
  return std::make_unique<Topology>(plan, std::move(placement));
}

Topology::Topology(Plan plan, Placement placement)
    : plan_(std::move(plan)), placement_(std::move(placement)), pace_(plan_.job.training().max_staleness()) {}

Topology::~Topology() {
  if (shards_) CloseGroup(replica_hosts_, ReplicaGroup());
  shards_.reset();
  plan_.context.roster.Release(placement_);
}

absl::Status Topology::Start(int64_t step) {
  generation_step_ = step_ = step;
  RETURN_IF_ERROR(Lay());
  // A GPU's own allocator says when a model does not fit.
  if (!shards_->resident()) {
    const bool forced_grpc = plan_.context.cluster.transport() == proto::Cluster::grpc;
    ASSIGN_OR_RETURN(room_for_snapshots_, CheckMemory({plan_.job, plan_.model, sharding_, shards_->hosts(),
                                                       replica_hosts_, !placement_.gpus.empty(), forced_grpc}));
    std::vector<proto::ShardSpec> specs(sharding_.shards_size());
    for (size_t index = 0; index < specs.size(); ++index) specs[index] = SpecOfShard(index);
    RETURN_IF_ERROR(shards_->Create(std::move(specs)));
  }
  return Persist([] { return std::vector<Call>(); }, "").status();
}

std::string Topology::Device() const {
  std::set<std::string> names;
  for (const GpuGrant& grant : placement_.gpus) names.insert(grant.card().name());
  return names.empty() ? "cpu" : absl::StrJoin(names, ", ");
}

void Topology::DealOutSlots() {
  replica_hosts_ = placement_.gpus.empty() ? placement_.workers : Hosts();
  for (const GpuGrant& grant : placement_.gpus) replica_hosts_.push_back(grant.owner);
  replica_hosts_.resize(std::min<size_t>(replica_hosts_.size(), sharding_.slots()));
  sharding_.set_replicas(replica_hosts_.size());
}

const std::shared_ptr<HostHandle>& Topology::WorkerOf(int replica) const {
  return placement_.workers[replica / ReplicasPerWorker(plan_.job)];
}

absl::Status Topology::Lay() {
  const proto::Job& job = plan_.job;
  sharding_.set_async(job.training().mode() == proto::Training::async);
  if (job.training().wire_precision() == proto::Training::bfloat16) {
    sharding_.set_narrow_end(plan_.model.layout.trained_size());
  }
  sharding_.set_slots(sharding_.async() ? ReplicasOf(job) : job.training().slots());
  sharding_.set_sums(ScoreSize(job.model()));
  sharding_.set_scales(ScalesFor(job.optimizer(), plan_.model.layout));
  DescribeModel(plan_.model, sharding_);
  DealOutSlots();

  std::set<std::string> cards;
  for (int i = 0; i < replicas() && !placement_.gpus.empty(); ++i) cards.insert(placement_.gpus[i].card().id());
  const bool resident =
      job.topology().has_variables() ? job.topology().variables() == proto::Topology::gpu : cards.size() == 1;
  if (resident && cards.size() != 1) {
    return BadInput("topology.variables: gpu needs all replicas on one card, but they are on ", cards.size(),
                    "; use cpu");
  }
  if (resident) replica_hosts_.resize(1);
  Hosts holders = resident ? replica_hosts_ : placement_.holders;
  std::vector<Range> ranges = plan_.model.layout.Partition(holders.size(), job.topology().min_shard_bytes());
  holders.resize(ranges.size());
  shards_.emplace(holders, std::move(ranges), resident, plan_.context.cluster.wait_seconds());
  shards_->Describe(sharding_);
  holders.append_range(replica_hosts_);
  if (plan_.context.cluster.transport() == proto::Cluster::shared_memory &&
      CountOnMachine(holders, *holders[0]) < holders.size()) {
    return BadInput("the cluster's transport is shared_memory, but its hosts are on several machines");
  }
  return CheckSharding(sharding_, plan_.model.layout);
}

// Sync replicas wait during the update, so their cores are free for it. An async update has one replica's.
int Topology::UpdateThreads(int shard) const {
  const HostHandle& host = *shards_->hosts()[shard];
  const int neighbours = CountOnMachine(replica_hosts_, host);
  const int cores = neighbours == 0 || !placement_.gpus.empty()
                        ? host.hello().cores()
                        : plan_.job.topology().threads_per_replica() * (sharding_.async() ? 1 : neighbours);
  const int64_t useful = UpdatedFloats(plan_.model, sharding_, shard) / kLeastFloatsPerUpdateThread;
  return std::max<int64_t>(
      1, std::min<int64_t>(useful, std::min(cores, host.hello().cores()) / CountOnMachine(shards_->hosts(), host)));
}

proto::ShardSpec Topology::SpecOfShard(int index) const {
  proto::ShardSpec spec;
  *spec.mutable_sharding() = sharding_;
  *spec.mutable_variables() = plan_.model.layout.variables();
  *spec.mutable_optimizer() = plan_.job.optimizer();
  spec.set_index(index);
  spec.set_step(step_);
  spec.set_seed(plan_.job.training().seed());
  spec.set_max_staleness(plan_.job.training().max_staleness());
  spec.set_threads(UpdateThreads(index));
  spec.set_table_memory_bytes(
      TableBytes(plan_.job, *shards_->hosts()[index], plan_.context.roster.Present(), plan_.context.trials_per_worker));
  return spec;
}

proto::Command::CreateReplica Topology::SpecOfReplica() const {
  proto::Command::CreateReplica spec;
  *spec.mutable_sharding() = sharding_;
  *spec.mutable_job() = plan_.job;
  // The chief has fetched these already. A worker that cannot see its copies gets the data from it, and so needs no
  // keys to the storage.
  UseLocalCopies(*spec.mutable_job()->mutable_data()).IgnoreError();
  *spec.mutable_data() = plan_.context.data.Info();
  if (shards_->resident()) *spec.mutable_resident() = SpecOfShard(0);
  spec.set_tests(plan_.tests);
  spec.set_transport(plan_.context.cluster.transport());
  if (spec.transport() != proto::Cluster::grpc) spec.set_chief_incarnation(plan_.context.incarnation);
  return spec;
}

std::string Topology::ReplicaGroup() const {
  return shards_->resident() ? shards_->id() : absl::StrCat(shards_->id(), "/", sharding_.generation());
}

Replies Topology::CreateReplicas() {
  std::vector<Call> calls;
  for (size_t index = 0; index < replica_hosts_.size(); ++index) {
    proto::Command::CreateReplica& spec =
        *calls.emplace_back(replica_hosts_[index], ReplicaGroup(), index).command.mutable_create_replica();
    spec = SpecOfReplica();
    spec.set_index(index);
    if (!placement_.gpus.empty()) spec.set_gpu(placement_.gpus[index].gpu);
  }
  // Until the first lease there is nothing to checkpoint, so Ctrl-C need not wait.
  const auto check = [&] {
    return sharding_.generation() == 0 && !CheckInterrupt().ok() ? CheckInterrupt() : plan_.check();
  };
  const double limit = plan_.context.cluster.wait_seconds() + plan_.context.data.MostSecondsToLoad();
  return Make(std::move(calls), {"to load the data and compile the model", limit, shards_->hosts(), check});
}

absl::StatusOr<Score> Topology::Persist(absl::FunctionRef<std::vector<Call>()> plan_calls, const std::string& purpose) {
  while (true) {
    Replies replies = std::exchange(replicas_exist_, true) ? Replies() : CreateReplicas();
    if (replies.status.ok())
      replies = Make(plan_calls(), {purpose, plan_.context.cluster.wait_seconds(), shards_->hosts(), plan_.check});
    if (absl::IsUnavailable(replies.status) && !shards_->resident()) {
      RETURN_IF_ERROR(Recover(replies));
      continue;
    }
    RETURN_IF_ERROR(replies.status);
    Score total(sharding_.sums());
    for (const proto::Reply& reply : replies.all) total.Add(reply.score());
    if (total.sums.size() > sharding_.sums()) return Failure("a replica sent a malformed score");
    replies_ = std::move(replies.all);
    return total;
  }
}

absl::StatusOr<Score> Topology::Train(int64_t end, int64_t count_from) {
  Stopwatch since_asked;
  const auto leases = [&] {
    since_asked.Restart();
    std::vector<Call> calls;
    for (size_t replica = 0; replica < replica_hosts_.size(); ++replica) {
      proto::Command::Train& lease =
          *calls.emplace_back(replica_hosts_[replica], ReplicaGroup(), replica).command.mutable_train();
      lease.set_begin(step_);
      lease.set_end(end);
      lease.set_count_from(count_from);
    }
    return calls;
  };
  ASSIGN_OR_RETURN(Score score, Persist(leases, absl::StrCat("to finish steps ", step_ + 1, " to ", end)));
  if (!shards_->resident()) {
    const double seconds = since_asked.Seconds();
    ASSIGN_OR_RETURN(tally_, shards_->TakeTally());
    if (tally_.score_size() != sharding_.sums()) return Failure("a shard sent a malformed score");
    score.Add(tally_.score());
    pace_.Note(sharding_, tally_, seconds);
  }
  step_ = end;
  unreached_shard_.reset();
  plan_.recoveries.Reach(end);
  if (placement_.demand.alone && !plan_.recoveries.on_probation()) plan_.context.roster.Share(placement_);
  return score;
}

absl::StatusOr<Score> Topology::Evaluate(Range examples) {
  const auto shares = [&] {
    std::vector<Call> calls;
    for (const Range share :
         examples.Pieces(RoundUp(DivideUp<int64_t>(examples.size(), replica_hosts_.size()), kEvaluationGrain))) {
      const int replica = calls.size();
      proto::Command::Evaluate& part =
          *calls.emplace_back(replica_hosts_[replica], ReplicaGroup(), replica).command.mutable_evaluate();
      part.set_step(step_);
      part.set_begin(share.begin);
      part.set_end(share.end);
    }
    return calls;
  };
  return Persist(shares, "to evaluate");
}

}  // namespace halyard
