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

int64_t FirstCheckpointBytes(const proto::Optimizer& optimizer, const Layout& layout) {
  // A table's first steps make new rows about as fast as a disk takes them.
  constexpr int64_t kOfTables = 128 << 20;
  return ShardBytes(optimizer, {0, layout.size()}) + (layout.tables().empty() ? 0 : kOfTables);
}

int64_t TableBytes(const proto::Job& job, const HostHandle& host, const Hosts& present, int shards_per_host) {
  if (job.topology().has_table_memory_bytes()) return job.topology().table_memory_bytes();
  const int64_t holders = std::ranges::count_if(present, [&](const auto& other) {
    return other->hello().machine() == host.hello().machine() && other->member().role == host.member().role;
  });
  return host.hello().memory_bytes() / 2 / std::max<int64_t>(holders * shards_per_host, 1);
}

int64_t UpdatedFloats(const Model& model, const proto::Sharding& sharding, int shard) {
  int64_t of_tables = 0;
  for (const TableLookup& lookup : model.lookups)
    of_tables += int64_t{model.graph.rows} * lookup.ids.count * lookup.ids.width;
  return RangeOf(sharding.shards(shard)).size() +
         of_tables * (sharding.async() ? 1 : sharding.slots()) / sharding.shards_size();
}

int64_t ReplicaBytes(const Model& model, int slots, bool on_gpu) {
  return Range{0, model.FlatFloats()}.bytes() * slots + (on_gpu ? 0 : model.ActivationBytes());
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
    holder.needed += ShardBytes(tasks.job.optimizer(), range) + tasks.job.topology().table_memory_bytes();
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
                    ByteSize(tasks.on_gpu ? 0 : tasks.model.ActivationBytes()), " of activations for each slot",
                    tasks.job.topology().has_table_memory_bytes() ? " and topology.table_memory_bytes for each ps" : "",
                    ", needs ", ByteSize(machine.needed), " on ", machine.hello->host_name(), ", which has ",
                    ByteSize(memory));
  }
  return room_for_snapshots;
}

}  // namespace halyard
