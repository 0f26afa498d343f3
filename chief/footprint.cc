#include "chief/footprint.h"

#include "base/text.h"
#include "optim/optimizer.h"
#include "ps/segments.h"

namespace halyard {
namespace {

// The rest is for data, other trials and the system.
constexpr double kShareOpenToSnapshots = 0.6;

struct Machine {
  const proto::Hello* hello = nullptr;
  double needed = 0;
  double snapshots = 0;
};

}  // namespace

int64_t ShardBytes(const proto::Optimizer& optimizer, Range range) {
  return range.bytes() * PlaneNames(optimizer).size();
}

int64_t ReplicaBytes(const Model& model, int slots, bool on_gpu) {
  return Range{0, model.layout.size()}.bytes() * slots + (on_gpu ? 0 : model.ActivationBytes());
}

absl::StatusOr<bool> CheckMemory(const Tasks& tasks) {
  std::map<std::string, Machine> machines;
  const auto machine_of = [&](const HostHandle& host) -> Machine& {
    return machines.try_emplace(host.hello().machine(), &host.hello()).first->second;
  };
  for (size_t replica = 0; replica < tasks.replica_hosts.size(); ++replica) {
    machine_of(*tasks.replica_hosts[replica]).needed +=
        ReplicaBytes(tasks.model, BuffersOf(tasks.sharding, replica), tasks.on_gpu);
  }
  for (size_t shard = 0; shard < tasks.shard_hosts.size(); ++shard) {
    const Range range = RangeOf(tasks.sharding.shards(shard));
    Machine& holder = machine_of(*tasks.shard_hosts[shard]);
    holder.needed += ShardBytes(tasks.job.optimizer(), range);
    holder.snapshots += ShardBytes(tasks.job.optimizer(), range);
    // Without shared memory, each end keeps a copy of what the other sends.
    for (size_t replica = 0; replica < tasks.replica_hosts.size(); ++replica) {
      Machine& worker = machine_of(*tasks.replica_hosts[replica]);
      const bool remote = tasks.forced_grpc || &worker != &holder;
      if (remote) holder.needed += range.bytes() * BuffersOf(tasks.sharding, replica);
      if (remote || tasks.sharding.async()) worker.needed += range.bytes();
    }
  }
  bool room_for_snapshots = true;
  for (const auto& [id, machine] : machines) {
    const int64_t memory = machine.hello->memory_bytes();
    room_for_snapshots &=
        machine.snapshots == 0 || machine.needed + machine.snapshots <= kShareOpenToSnapshots * memory;
    if (machine.needed <= memory) continue;
    return BadInput("the model, with ", Count(tasks.model.layout.parameter_count(), "parameter"), " and ",
                    ByteSize(tasks.on_gpu ? 0 : tasks.model.ActivationBytes()), " of activations for each slot, needs ",
                    ByteSize(machine.needed), " on ", machine.hello->host_name(), ", which has ", ByteSize(memory));
  }
  return room_for_snapshots;
}

}  // namespace halyard
