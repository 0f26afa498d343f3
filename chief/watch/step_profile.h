// Where the time of training steps goes, over any number of leases and trials.
#pragma once

#include <map>

#include "base/phases.h"

namespace halyard {

enum Cause : int { kInput, kCompute, kNetwork, kPs, kStraggler };
inline constexpr std::array kCauseNames = {"input", "compute", "network", "ps", "straggler"};
using CauseSeconds = std::array<double, kCauseNames.size()>;

// What the advice depends on.
struct StepConditions {
  bool async = false;
  bool crosses_network = false;
  bool on_gpu = false;
  bool augments = false;
  bool has_tables = false;
  // Some replicas have more slots than others.
  bool uneven_slots = false;
  // A machine's replicas have more threads than it has cores.
  bool crowded = false;
};

// What replicas and shards measured in one lease.
struct LeaseTimes {
  struct Replica {
    std::string host;
    PhaseSeconds phases = {};
    int64_t batches = 0;
    // Sync: from each step's first mark to its own.
    double lag_seconds = 0;
  };
  struct Shard {
    std::string host;
    double busy_seconds = 0;
  };

  int64_t steps = 0;
  // Sync: from each step's first mark to its last.
  double waiting_seconds = 0;
  // How long the shards worked, side by side.
  double ps_seconds = 0;
  double threads_per_core = 0;
  StepConditions conditions;
  std::vector<Replica> replicas;
  std::vector<Shard> shards;
};

struct StepProfile {
  struct Host {
    int64_t batches = 0;
    PhaseSeconds phases = {};
    double busy_seconds = 0;
    // The part of the straggler time that was spent waiting for it.
    double late_seconds = 0;
  };

  void Add(const LeaseTimes& lease);

  int64_t steps = 0;
  // They add up to the leases' length.
  CauseSeconds seconds = {};
  double evaluation_seconds = 0;
  // Of the last lease.
  StepConditions conditions;
  std::map<std::string, Host> hosts;
};

}  // namespace halyard
