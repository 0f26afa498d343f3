#include "job/cluster.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/hash.h"
#include "base/text.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

const google::protobuf::RepeatedPtrField<std::string>& AddressesOf(const proto::Cluster& cluster, Role role) {
  if (role == Role::kChief) return cluster.cluster().chief();
  return role == Role::kPs ? cluster.cluster().ps() : cluster.cluster().worker();
}

absl::Status CheckAddresses(const proto::Cluster& cluster) {
  std::vector<Member> members = HostsOf(cluster);
  members.insert(members.begin(), {Role::kChief, 0});
  std::map<std::string, Member> owners;
  for (const Member& member : members) {
    const std::string where = absl::StrCat("cluster.", RoleName(member.role), ".", member.index);
    ASSIGN_OR_RETURN(const Address address, In(where, AddressOf(cluster, member)));
    if (address.port == 0) {
      if (cluster.launch() == proto::Cluster::local) continue;
      return BadInput(where, R"(: port 0 needs "launch": "local"; give each role a port)");
    }
    if (const auto [owner, added] = owners.emplace(address.Text(), member); !added) {
      return BadInput(where, ": ", address.Text(), " is also the address of ", owner->second.Name());
    }
  }
  return absl::OkStatus();
}

absl::Status Check(const proto::Cluster& cluster) {
  if (cluster.cluster().chief_size() > 1) return BadInput("cluster.chief: a cluster has one chief");
  if (cluster.transport() == proto::Cluster::in_process && cluster.launch() != proto::Cluster::local) {
    return BadInput(R"(transport: in_process needs "launch": "local")");
  }
  return CheckAddresses(cluster);
}

}  // namespace

absl::string_view RoleName(Role role) {
  if (role == Role::kChief) return "chief";
  return role == Role::kPs ? "ps" : "worker";
}

absl::StatusOr<Role> ParseRole(absl::string_view name) {
  for (const Role role : {Role::kChief, Role::kPs, Role::kWorker}) {
    if (RoleName(role) == name) return role;
  }
  return BadInput("unknown role \"", name, "\"; ", SpellingHint(name, {"chief", "ps", "worker"}));
}

std::string Member::Name() const {
  return role == Role::kChief ? "the chief" : absl::StrCat(RoleName(role), " ", index);
}

absl::StatusOr<Address> Address::Parse(absl::string_view text) {
  const size_t colon = text.rfind(':');
  Address address{.host = std::string(text.substr(0, colon))};
  const bool bracketed = address.host.starts_with('[') && address.host.ends_with(']');
  const auto allowed = [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(bracketed ? "[]:.%" : "._-", c);
  };
  if (colon == absl::string_view::npos || address.host.empty() || !std::ranges::all_of(address.host, allowed) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 || address.port > 65535) {
    return BadInput("\"", text, "\" is not host:port");
  }
  return address;
}

std::string Address::Text() const { return absl::StrCat(host, ":", port); }

bool Address::IsLoopback() const { return host == "localhost" || host == "[::1]" || host.starts_with("127."); }

absl::StatusOr<proto::Cluster> ParseCluster(Json json, const Path& base) {
  Expand(json, *proto::Cluster::descriptor(), base);
  proto::Cluster cluster;
  RETURN_IF_ERROR(FromJson(json, cluster));
  RETURN_IF_ERROR(Check(cluster));
  return cluster;
}

absl::StatusOr<proto::Cluster> LoadCluster(const Path& file) {
  ASSIGN_OR_RETURN(Json json, ReadJsonFile(file));
  return In(file.string(), ParseCluster(std::move(json), file.parent_path()));
}

proto::Cluster LocalCluster(int ps, int workers) {
  constexpr char kAnyPort[] = "localhost:0";
  proto::Cluster cluster;
  cluster.set_launch(proto::Cluster::local);
  cluster.mutable_cluster()->add_chief(kAnyPort);
  for (int i = 0; i < ps; ++i) cluster.mutable_cluster()->add_ps(kAnyPort);
  for (int i = 0; i < workers; ++i) cluster.mutable_cluster()->add_worker(kAnyPort);
  return cluster;
}

std::string Fingerprint(const proto::Cluster& cluster) {
  const proto::Cluster::Roles& roles = cluster.cluster();
  return Hex(StableHash(absl::StrCat(absl::StrJoin(roles.ps(), ","), " ", absl::StrJoin(roles.worker(), ","))));
}

std::vector<Member> HostsOf(const proto::Cluster& cluster) {
  std::vector<Member> members;
  for (const Role role : {Role::kPs, Role::kWorker}) {
    for (int i = 0; i < AddressesOf(cluster, role).size(); ++i) members.push_back({role, i});
  }
  return members;
}

absl::StatusOr<Address> AddressOf(const proto::Cluster& cluster, Member member) {
  const auto& addresses = AddressesOf(cluster, member.role);
  if (member.index < 0 || member.index >= addresses.size()) {
    return BadInput("the cluster has no ", RoleName(member.role), " ", member.index, "; it has ",
                    Count(addresses.size(), RoleName(member.role)), ", counted from 0");
  }
  return Address::Parse(addresses[member.index]);
}

}  // namespace halyard
