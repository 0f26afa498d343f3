#include "chief/runs/lease_times.h"

#include <set>

namespace halyard {
namespace {

// A reply may lack what was asked for, and a host's numbers are not taken on trust.
double SecondsAt(const google::protobuf::RepeatedField<double>& all, int index) {
  return index < all.size() && std::isfinite(all[index]) ? std::max(0.0, all[index]) : 0;
}

// Equal for hosts that compete for the same cores.
std::string CoresOf(const HostHandle& host) { return host.hello().machine() + "/" + host.hello().core_set(); }

bool CrossesNetwork(const proto::Cluster& cluster, const Hosts& hosts) {
  if (cluster.transport() != proto::Cluster::automatic) return cluster.transport() == proto::Cluster::grpc;
  std::set<std::string> places;
  for (const auto& host : hosts) {
    const std::string& address = host->endpoint().address();
    places.insert(host->hello().machine() + address.substr(0, address.rfind(':')));
  }
  return places.size() > 1;
}

}  // namespace

std::vector<std::string> NamesOf(const Hosts& hosts) {
  std::vector<std::string> names;
  for (const auto& host : hosts) names.push_back(host->member().Name());
  return names;
}

LeaseTimes TimesOfLease(const ChiefContext& context, const proto::Job& job, const Model& model,
                        const Topology& topology, int64_t steps) {
  const Hosts& workers = topology.replica_hosts();
  const Hosts& holders = topology.shards().hosts();
  const proto::Tally& tally = topology.tally();
  Hosts all = workers;
  all.append_range(holders);
  LeaseTimes times = {.steps = steps, .waiting_seconds = tally.waiting_seconds()};
  times.conditions.async = job.training().mode() == proto::Training::async;
  times.conditions.crosses_network = CrossesNetwork(context.cluster, all);
  times.conditions.on_gpu = topology.Device() != "cpu";
  times.conditions.has_tables = !model.layout.tables().empty();
  times.conditions.augments = job.data().has_augment();
  times.conditions.uneven_slots = !times.conditions.async && job.training().slots() % workers.size() != 0;

  struct Machine {
    int cores = 1;
    int threads = 0;
    double busy_seconds = 0;
  };
  std::map<std::string, Machine> machines;
  for (const auto& host : all) {
    int& cores = machines[CoresOf(*host)].cores;
    cores = std::max(cores, host->hello().cores());
  }
  for (int i = 0; i < std::min(workers.size(), topology.replies().size()); ++i) {
    LeaseTimes::Replica& replica =
        times.replicas.emplace_back(LeaseTimes::Replica{.host = workers[i]->member().Name()});
    for (size_t phase = 0; phase < replica.phases.size(); ++phase) {
      replica.phases[phase] = SecondsAt(topology.replies()[i].phase_seconds(), phase);
    }
    replica.batches = i < tally.paces_size() ? tally.paces(i).marks() : steps;
    replica.lag_seconds = i < tally.paces_size() ? tally.paces(i).seconds() : 0;
    Machine& machine = machines[CoresOf(*workers[i])];
    machine.threads += times.conditions.on_gpu ? 0 : job.topology().threads_per_replica();
    times.threads_per_core = std::max(times.threads_per_core, static_cast<double>(machine.threads) / machine.cores);
  }
  times.conditions.crowded = times.threads_per_core > 1;
  for (size_t i = 0; i < holders.size(); ++i) {
    const double busy = SecondsAt(tally.busy_seconds(), i);
    times.shards.push_back({holders[i]->member().Name(), busy});
    // Shards on one machine may have had to take turns. With no network to blame instead, they are taken to have.
    Machine& machine = machines[CoresOf(*holders[i])];
    machine.busy_seconds += times.conditions.crosses_network ? busy / machine.cores : busy;
    times.ps_seconds = std::max({times.ps_seconds, busy, machine.busy_seconds});
  }
  return times;
}

}  // namespace halyard
