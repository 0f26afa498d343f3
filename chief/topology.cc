#include "chief/topology.h"

#include <cstring>
#include <set>

#include "absl/strings/str_join.h"
#include "base/hash.h"
#include "base/patience.h"
#include "base/text.h"
#include "optim/optimizer.h"
#include "ps/segments.h"
#include "rpc/outcome.h"
#include "worker/lease.h"

namespace halyard {
namespace {

// An update of less than this is over before another thread could wake.
constexpr int64_t kLeastFloatsPerUpdateThread = 4 * kBlockFloats;

int CountOnMachine(const Hosts& hosts, const HostHandle& host) {
  return std::ranges::count(hosts, host.hello().machine(), [](const auto& other) { return other->hello().machine(); });
}

Score Sum(const std::vector<proto::Reply>& replies) {
  Score total;
  for (const proto::Reply& reply : replies) total.Add(reply.score());
  return total;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Topology>> Topology::StandUp(const ChiefContext& context, const proto::Job& job,
                                                            const Model& model, const Checkpoint* start) {
  ASSIGN_OR_RETURN(Placement placement, context.roster.Acquire(job.topology(), context.trials_per_worker));
  const Stopwatch stopwatch;
  auto topology = std::make_unique<Topology>(context, std::move(placement));
  const int64_t step = start != nullptr ? start->manifest().progress().step() : 0;
  RETURN_IF_ERROR(topology->Lay(job, model.layout));
  RETURN_IF_ERROR(topology->CheckMemory(job, model));
  if (!topology->resident_) RETURN_IF_ERROR(topology->CreateShards(job, model.layout, step));
  RETURN_IF_ERROR(topology->CreateReplicas(job, model.layout, step));
  if (start != nullptr) RETURN_IF_ERROR(topology->Restore(*start));
  topology->seconds_to_stand_up_ = stopwatch.Seconds();
  return topology;
}

Topology::Topology(const ChiefContext& context, Placement placement)
    : context_(context), placement_(std::move(placement)) {
  sharding_.set_topology(UniqueId());
}

Topology::~Topology() {
  proto::Command close;
  close.set_topology(sharding_.topology());
  close.set_close(true);
  std::set used(shard_hosts_.begin(), shard_hosts_.end());
  used.insert(replica_hosts_.begin(), replica_hosts_.end());
  for (const auto& host : used) host->Send(close);
  context_.roster.Release(placement_);
}

std::string Topology::Device() const {
  std::set<std::string> names;
  for (const GpuGrant& grant : placement_.gpus) names.insert(grant.card().name());
  return names.empty() ? "cpu" : absl::StrJoin(names, ", ");
}

absl::Status Topology::Lay(const proto::Job& job, const Layout& layout) {
  sharding_.set_async(job.training().mode() == proto::Training::async);
  if (placement_.gpus.empty()) replica_hosts_ = placement_.workers;
  for (const GpuGrant& grant : placement_.gpus) replica_hosts_.push_back(grant.owner);
  if (!sharding_.async() && replica_hosts_.size() > job.training().slots()) {
    replica_hosts_.resize(job.training().slots());
  }
  sharding_.set_replicas(replica_hosts_.size());
  sharding_.set_slots(sharding_.async() ? replicas() : job.training().slots());

  std::set<std::string> cards;
  for (int i = 0; i < replicas() && !placement_.gpus.empty(); ++i) cards.insert(placement_.gpus[i].card().id());
  resident_ = job.topology().has_variables() ? job.topology().variables() == proto::Topology::gpu : cards.size() == 1;
  if (resident_ && cards.size() != 1) {
    return BadInput("topology.variables: gpu needs all replicas on one card, but they are on ", cards.size(),
                    "; use cpu");
  }
  if (resident_) replica_hosts_.resize(1);
  shard_hosts_ = resident_ || placement_.ps.empty() ? replica_hosts_ : placement_.ps;
  for (const Range range : layout.Partition(shard_hosts_.size(), job.topology().min_shard_bytes())) {
    proto::Sharding::Shard& shard = *sharding_.add_shards();
    *shard.mutable_host() = shard_hosts_[sharding_.shards_size() - 1]->endpoint();
    shard.set_begin(range.begin);
    shard.set_end(range.end);
  }
  shard_hosts_.resize(sharding_.shards_size());
  return absl::OkStatus();
}

absl::Status Topology::CheckMemory(const proto::Job& job, const Model& model) const {
  // A GPU's own allocator says when a model does not fit.
  if (resident_) return absl::OkStatus();
  const int64_t activation_bytes = placement_.gpus.empty() ? model.ActivationBytes() : 0;
  std::map<std::string, double> needs;
  for (size_t shard = 0; shard < shard_hosts_.size(); ++shard) {
    needs[shard_hosts_[shard]->hello().machine()] +=
        RangeOf(sharding_.shards(shard)).bytes() * PlaneNames(job.optimizer()).size();
  }
  for (int replica = 0; replica < replicas(); ++replica) {
    const int flat_buffers = BuffersOf(sharding_, replica) + sharding_.async();
    needs[replica_hosts_[replica]->hello().machine()] +=
        Range{0, model.layout.size()}.bytes() * flat_buffers + activation_bytes;
  }
  for (const Hosts* hosts : {&shard_hosts_, &replica_hosts_}) {
    for (const auto& host : *hosts) {
      const proto::Hello& machine = host->hello();
      if (needs[machine.machine()] <= machine.memory_bytes()) continue;
      return BadInput("the model, with ", Count(model.layout.parameter_count(), "parameter"), " and ",
                      ByteSize(activation_bytes), " of activations for each slot, needs ",
                      ByteSize(needs[machine.machine()]), " on ", machine.host_name(), ", which has ",
                      ByteSize(machine.memory_bytes()));
    }
  }
  return absl::OkStatus();
}

proto::ShardSpec Topology::SpecOfShard(const proto::Job& job, const Layout& layout, int index, int64_t step) const {
  proto::ShardSpec spec;
  *spec.mutable_sharding() = sharding_;
  *spec.mutable_variables() = layout.variables();
  *spec.mutable_optimizer() = job.optimizer();
  spec.set_index(index);
  spec.set_step(step);
  spec.set_seed(job.training().seed());
  spec.set_max_staleness(job.training().max_staleness());
  return spec;
}

absl::Status Topology::CreateShards(const proto::Job& job, const Layout& layout, int64_t step) {
  std::vector<Call> calls;
  for (int index = 0; index < sharding_.shards_size(); ++index) {
    proto::ShardSpec& spec = *calls.emplace_back(CallTo(shard_hosts_, index)).command.mutable_create_shard();
    spec = SpecOfShard(job, layout, index, step);
    // Sync replicas wait during the update, so their cores are free for it. An async update has one replica's.
    const HostHandle& host = *shard_hosts_[index];
    const int neighbours = CountOnMachine(replica_hosts_, host);
    const int cores = neighbours == 0 || !placement_.gpus.empty()
                          ? host.hello().cores()
                          : job.topology().threads_per_replica() * (sharding_.async() ? 1 : neighbours);
    const int64_t useful = RangeOf(sharding_.shards(index)).size() / kLeastFloatsPerUpdateThread;
    spec.set_threads(std::max<int64_t>(
        1, std::min<int64_t>(useful, std::min(cores, host.hello().cores()) / CountOnMachine(shard_hosts_, host))));
  }
  return Make(std::move(calls), "to create its shard").status();
}

absl::Status Topology::CreateReplicas(const proto::Job& job, const Layout& layout, int64_t step) {
  std::vector<Call> calls;
  for (size_t index = 0; index < replica_hosts_.size(); ++index) {
    proto::Command::CreateReplica& spec =
        *calls.emplace_back(CallTo(replica_hosts_, index)).command.mutable_create_replica();
    *spec.mutable_sharding() = sharding_;
    *spec.mutable_job() = job;
    *spec.mutable_data() = context_.data.Info();
    spec.set_index(index);
    if (!placement_.gpus.empty()) spec.set_gpu(placement_.gpus[index].gpu);
    if (resident_) *spec.mutable_resident() = SpecOfShard(job, layout, 0, step);
    spec.set_transport(context_.cluster.transport());
    if (spec.transport() != proto::Cluster::grpc) spec.set_chief_incarnation(context_.incarnation);
  }
  return Make(std::move(calls), "to load the data and compile the model").status();
}

std::vector<Topology::Call> Topology::StateCalls(int plane, Range range, bool write) const {
  std::vector<Call> calls;
  for (int shard = 0; shard < sharding_.shards_size(); ++shard) {
    const Range part = range.Overlap(RangeOf(sharding_.shards(shard)));
    if (part.size() == 0) continue;
    proto::Command& command = calls.emplace_back(CallTo(shard_hosts_, shard)).command;
    proto::Command::State& state = write ? *command.mutable_write_state() : *command.mutable_read_state();
    state.set_resident(resident_);
    state.set_plane(plane);
    state.set_begin(part.begin);
    state.set_end(part.end);
  }
  return calls;
}

absl::Status Topology::Restore(const Checkpoint& checkpoint) {
  for (int variable = 0; variable < checkpoint.manifest().variables_size(); ++variable) {
    for (int plane = 0; plane < checkpoint.manifest().planes_size(); ++plane) {
      RETURN_IF_ERROR(checkpoint.Read(variable, plane, [&](Range range, std::span<const float> values) {
        std::vector<Call> calls = StateCalls(plane, range, /*write=*/true);
        for (Call& call : calls) {
          proto::Command::State& state = *call.command.mutable_write_state();
          state.set_values(&values[state.begin() - range.begin], Range{state.begin(), state.end()}.bytes());
        }
        return Make(std::move(calls), "to restore its shard").status();
      }));
    }
  }
  return absl::OkStatus();
}

absl::Status Topology::ReadState(int plane, Range range, float* values) {
  ASSIGN_OR_RETURN(const auto replies,
                   Make(StateCalls(plane, range, /*write=*/false), "to send its shard for a checkpoint"));
  int64_t filled = 0;
  for (const proto::Reply& reply : replies) {
    const int64_t at = std::exchange(filled, filled + reply.values().size());
    if (filled <= range.bytes()) std::memcpy(values + at / sizeof(float), reply.values().data(), reply.values().size());
  }
  return filled == range.bytes() ? absl::OkStatus() : Failure("a shard sent the wrong amount of state");
}

absl::StatusOr<Score> Topology::Train(int64_t begin, int64_t end, int64_t count_from) {
  std::vector<Call> calls;
  for (size_t replica = 0; replica < replica_hosts_.size(); ++replica) {
    proto::Command::Train& lease = *calls.emplace_back(CallTo(replica_hosts_, replica)).command.mutable_train();
    lease.set_begin(begin);
    lease.set_end(end);
    lease.set_count_from(count_from);
  }
  ASSIGN_OR_RETURN(const auto replies,
                   Make(std::move(calls), absl::StrCat("to finish steps ", begin + 1, " to ", end)));
  return Sum(replies);
}

absl::StatusOr<Score> Topology::Evaluate(int64_t step, Range examples) {
  std::vector<Call> calls;
  for (const Range share :
       examples.Pieces(RoundUp(DivideUp<int64_t>(examples.size(), replica_hosts_.size()), kEvaluationGrain))) {
    proto::Command::Evaluate& part =
        *calls.emplace_back(CallTo(replica_hosts_, calls.size())).command.mutable_evaluate();
    part.set_step(step);
    part.set_begin(share.begin);
    part.set_end(share.end);
  }
  ASSIGN_OR_RETURN(const auto replies, Make(std::move(calls), "to evaluate"));
  return Sum(replies);
}

Topology::Call Topology::CallTo(const Hosts& hosts, int task) const {
  Call call = {hosts[task].get()};
  call.command.set_topology(sharding_.topology());
  call.command.set_task(task);
  return call;
}

absl::Status Topology::CheckHosts() const {
  for (const Hosts* hosts : {&shard_hosts_, &replica_hosts_}) {
    for (const auto& host : *hosts) {
      if (host->lost()) return Lost("lost ", host->Name());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<proto::Reply>> Topology::Make(std::vector<Call> calls, absl::string_view purpose) {
  // Replies may still come after a failure has ended the wait.
  struct Inbox {
    std::mutex mutex;
    std::condition_variable done;
    std::vector<proto::Reply> replies;
    std::set<size_t> missing;
    absl::Status failure;
  };
  const auto inbox = std::make_shared<Inbox>();
  inbox->replies.resize(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) inbox->missing.insert(i);
  for (size_t i = 0; i < calls.size(); ++i) {
    calls[i].host->Send(std::move(calls[i].command), [inbox, i, host = calls[i].host](proto::Reply reply) {
      const std::lock_guard lock(inbox->mutex);
      const absl::Status status = FromOutcome(reply.outcome());
      inbox->failure.Update(absl::IsOutOfRange(status) ? status : In(host->member().Name(), status));
      inbox->replies[i] = std::move(reply);
      inbox->missing.erase(i);
      if (inbox->missing.empty() || !status.ok()) inbox->done.notify_one();
    });
  }
  Patience patience(context_.cluster.wait_seconds(), /*quiet_seconds=*/15);
  std::unique_lock lock(inbox->mutex);
  while (!inbox->done.wait_for(lock, std::chrono::milliseconds(20),
                               [&] { return inbox->missing.empty() || !inbox->failure.ok(); })) {
    RETURN_IF_ERROR(CheckHosts());
    RETURN_IF_ERROR(patience.Check([&] {
      const auto name = [&](std::string* out, size_t i) { out->append(calls[i].host->Name()); };
      return absl::StrCat(absl::StrJoin(inbox->missing, ", ", name), " ", purpose);
    }));
  }
  RETURN_IF_ERROR(inbox->failure);
  return std::move(inbox->replies);
}

}  // namespace halyard
