#include "host/discovery/ranks.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/environment.h"
#include "base/hash.h"
#include "host/discovery/broadcast.h"
#include "host/discovery/own_address.h"
#include "job/tf_config.h"
#include "rpc/stream.h"

namespace halyard {
namespace {

// Below the ports that the kernel gives to outgoing connections.
constexpr int kFirstPort = 20000;
constexpr int kPorts = 12007;
constexpr char kOverride[] = "set HALYARD_CHIEF to HOST:PORT of rank 0";

absl::StatusOr<int> Number(const char* name, int least, int most) {
  int number = 0;
  if (absl::SimpleAtoi(EnvironmentVariable(name), &number) && number >= least && number <= most) return number;
  return BadInput(name, " is \"", EnvironmentVariable(name), "\", but should be a number from ", least, " to ", most);
}

absl::StatusOr<std::optional<Rank>> Read(Rank rank, const char* index, const char* count) {
  ASSIGN_OR_RETURN(rank.count, Number(count, 1, kMostWorkers));
  ASSIGN_OR_RETURN(rank.index, Number(index, 0, rank.count - 1));
  return rank.count > 1 ? std::optional(rank) : std::nullopt;
}

// Slurm's tasks cannot talk before they know an address, so each works out the same one. Jobs with near numbers get
// different ports.
absl::StatusOr<Address> SlurmChief(const Rank& rank) {
  constexpr int kStepsPerJob = 16;
  uint32_t job = 0;
  uint32_t step = 0;
  if (!absl::SimpleAtoi(EnvironmentVariable("SLURM_JOB_ID"), &job) ||
      !absl::SimpleAtoi(EnvironmentVariable("SLURM_STEP_ID"), &step)) {
    job = StableHash(rank.launch);
  }
  Address chief = {"localhost", static_cast<int>(kFirstPort + (int64_t{job} * kStepsPerJob + step) % kPorts)};
  if (!rank.on_one_machine) {
    ASSIGN_OR_RETURN(chief.host, In("SLURM_STEP_NODELIST", FirstNode(EnvironmentVariable("SLURM_STEP_NODELIST"))));
    const std::string own = EnvironmentVariable("SLURMD_NODENAME");
    if (rank.index == 0 && !own.empty() && own != chief.host) {
      return BadInput("task 0 is on ", own, ", and the others look for it on ", chief.host, "; ", kOverride);
    }
  }
  if (rank.index == 0 && !CheckCanListen(chief).ok()) {
    return BadInput("this step's port, ", chief.port, ", is in use; run it again, or ", kOverride);
  }
  return Address::Parse(chief.Text());
}

Address FreeAddress(const Rank& rank) {
  constexpr int kMostTries = 100;
  Address address = {rank.on_one_machine ? "localhost" : OwnHost()};
  for (int tries = 0; tries < kMostTries; ++tries) {
    address.port = kFirstPort + StableHash(UniqueId()) % kPorts;
    if (CheckCanListen(address).ok()) break;
  }
  return address;
}

}  // namespace

absl::StatusOr<std::optional<Rank>> RankFromEnvironment() {
  // MPI comes first: within a Slurm job, its ranks inherit the variables of the srun that started its daemons.
  if (const std::string size = EnvironmentVariable("OMPI_COMM_WORLD_SIZE"); !size.empty()) {
    return Read({.launcher = Rank::Launcher::kOpenMpi,
                 .on_one_machine = EnvironmentVariable("OMPI_COMM_WORLD_LOCAL_SIZE") == size,
                 .launch = "Open MPI " + EnvironmentVariable("PMIX_NAMESPACE")},
                "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  }
  const bool slurm_step = !EnvironmentVariable("SLURM_STEP_NUM_TASKS").empty();
  if (const std::string size = EnvironmentVariable("PMI_SIZE");
      !size.empty() && (!slurm_step || !EnvironmentVariable("MPI_LOCALNRANKS").empty())) {
    return Read({.launcher = Rank::Launcher::kHydra,
                 .on_one_machine = EnvironmentVariable("MPI_LOCALNRANKS") == size,
                 .launch = "MPI"},
                "PMI_RANK", "PMI_SIZE");
  }
  // A batch script is in no step, and of the tasks of `srun --pty bash` only one has a user.
  if (!slurm_step || !EnvironmentVariable("SLURM_PTY_PORT").empty()) return std::optional<Rank>();
  return Read({.launcher = Rank::Launcher::kSlurm,
               .on_one_machine = EnvironmentVariable("SLURM_STEP_NUM_NODES") == "1",
               .launch = absl::StrCat("Slurm step ", EnvironmentVariable("SLURM_JOB_ID"), ".",
                                      EnvironmentVariable("SLURM_STEP_ID"))},
              "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
}

absl::StatusOr<Address> AgreeOnChief(const Rank& rank, double wait_seconds) {
  if (const std::string given = EnvironmentVariable("HALYARD_CHIEF"); !given.empty()) {
    ASSIGN_OR_RETURN(Address address, In("HALYARD_CHIEF", Address::Parse(given)));
    if (address.port == 0) return BadInput("HALYARD_CHIEF needs a port other than 0");
    return address;
  }
  if (rank.launcher == Rank::Launcher::kSlurm) return SlurmChief(rank);
  const auto broadcast = rank.launcher == Rank::Launcher::kOpenMpi ? BroadcastByPmix : BroadcastByPmi;
  const absl::StatusOr<std::string> text = broadcast(rank.index == 0 ? FreeAddress(rank).Text() : "", wait_seconds);
  if (!text.ok()) return Failure("mpirun's ranks cannot find each other: ", text.status().message(), "; ", kOverride);
  return Address::Parse(*text);
}

absl::StatusOr<std::string> FirstNode(absl::string_view node_list) {
  std::string name;
  for (size_t at = 0; at < node_list.size() && node_list[at] != ','; ++at) {
    if (node_list[at] != '[') {
      name += node_list[at];
      continue;
    }
    const size_t close = node_list.find(']', at);
    if (close == absl::string_view::npos || !absl::ascii_isdigit(node_list[at + 1])) {
      return BadInput("\"", node_list, "\" is not a list of nodes");
    }
    while (absl::ascii_isdigit(node_list[++at])) name += node_list[at];
    at = close;
  }
  if (name.empty()) return BadInput("it names no node; ", kOverride);
  return name;
}

}  // namespace halyard
