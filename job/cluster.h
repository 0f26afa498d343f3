// Reads cluster files.
#pragma once

#include <string>

#include "base/json.h"
#include "proto/cluster.pb.h"

namespace halyard {

enum class Role { kChief, kPs, kWorker, kEvaluator };

absl::string_view RoleName(Role role);
absl::StatusOr<Role> ParseRole(absl::string_view name);

// One process of a cluster.
struct Member {
  Role role;
  int index;

  // "worker 1"
  std::string Name() const;
  auto operator<=>(const Member&) const = default;
};

struct Address {
  // An IPv6 address keeps its brackets.
  std::string host;
  int port = 0;

  static absl::StatusOr<Address> Parse(absl::string_view text);
  std::string Text() const;
  bool IsLoopback() const;
  // It stands for wherever its role turns out to run, which that role tells the chief.
  bool IsUnknown() const { return host == kUnknownHost; }

  static constexpr char kUnknownHost[] = "0.0.0.0";
};

absl::StatusOr<proto::Cluster> LoadCluster(const Path& file);
absl::StatusOr<proto::Cluster> ParseCluster(Json json, const Path& base);

// TF_CONFIG may also list no roles at all.
absl::StatusOr<proto::Cluster> ParseTfConfig(absl::string_view text, const Path& base);

// A cluster that the chief starts itself, on any free ports.
proto::Cluster LocalCluster(int ps, int workers);

// Equal for clusters whose ps and workers have the same addresses.
std::string Fingerprint(const proto::Cluster& cluster);

// The ps, the workers and then the evaluators.
std::vector<Member> HostsOf(const proto::Cluster& cluster);

// One member for each process, in the order of their ranks: the chief, and then the hosts that run outside it.
std::vector<Member> ProcessesOf(const proto::Cluster& cluster);

int CountOf(const proto::Cluster& cluster, Role role);

// Whether it is the chief, or the worker in the chief's process.
bool Leads(const proto::Cluster& cluster, Member member);

// Bad input if the cluster has no such member.
absl::StatusOr<Address> AddressOf(const proto::Cluster& cluster, Member member);

}  // namespace halyard
