#include "job/cluster.h"

#include <algorithm>
#include <map>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/hash.h"
#include "base/text.h"
#include "job/proto_json.h"
#include "job/tf_config.h"

namespace halyard {
namespace {

constexpr Role kRoles[] = {Role::kChief, Role::kPs, Role::kWorker, Role::kEvaluator};

const google::protobuf::RepeatedPtrField<std::string>& AddressesOf(const proto::Cluster& cluster, Role role) {
  const proto::Cluster::Roles& roles = cluster.cluster();
  if (role == Role::kChief) return roles.chief();
  if (role == Role::kEvaluator) return roles.evaluator();
  return role == Role::kPs ? roles.ps() : roles.worker();
}

std::vector<Member> Listed(const proto::Cluster& cluster, std::span<const Role> roles) {
  std::vector<Member> members;
  for (const Role role : roles) {
    const auto& addresses = AddressesOf(cluster, role);
    for (int i = 0; i < addresses.size(); ++i) {
      if (!addresses[i].empty() || !cluster.dynamic()) members.push_back({role, i});
    }
    if (role == Role::kWorker && cluster.has_leading_worker() && cluster.leading_worker() >= addresses.size()) {
      members.push_back({role, cluster.leading_worker()});
    }
  }
  return members;
}

absl::Status CheckAddresses(const proto::Cluster& cluster) {
  std::map<std::string, Member> owners;
  for (const Member& member : ProcessesOf(cluster)) {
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
  const proto::Cluster::Roles& roles = cluster.cluster();
  const bool launched = cluster.launch() == proto::Cluster::local;
  if (roles.chief_size() > 1) return BadInput("cluster.chief: a cluster has one chief");
  if (roles.worker_size() > kMostWorkers) return BadInput("cluster.worker: the limit is ", kMostWorkers);
  if (cluster.has_leading_worker() && (launched || roles.chief().empty())) {
    return BadInput(R"(leading_worker: needs a chief, and no "launch": "local")");
  }
  if (cluster.transport() == proto::Cluster::in_process && !launched) {
    return BadInput(R"(transport: in_process needs "launch": "local")");
  }
  if (CountOf(cluster, Role::kWorker) == 0 && (!cluster.dynamic() || launched)) {
    return BadInput("cluster.worker is missing", roles.chief().empty() ? "" : "; a chief that also trains is a master");
  }
  return CheckAddresses(cluster);
}

absl::StatusOr<proto::Cluster> Read(Json json, const Path& base) {
  RETURN_IF_ERROR(NormalizeTfConfig(json));
  Expand(json, *proto::Cluster::descriptor(), base);
  proto::Cluster cluster;
  RETURN_IF_ERROR(FromJson(json, cluster));
  return cluster;
}

}  // namespace

absl::string_view RoleName(Role role) {
  constexpr absl::string_view kNames[] = {"chief", "ps", "worker", "evaluator"};
  return kNames[static_cast<int>(role)];
}

absl::StatusOr<Role> ParseRole(absl::string_view name) {
  std::vector<std::string> names;
  for (const Role role : kRoles) {
    if (RoleName(role) == name) return role;
    names.emplace_back(RoleName(role));
  }
  return BadInput("unknown role \"", name, "\"; ", SpellingHint(name, names));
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
  ASSIGN_OR_RETURN(proto::Cluster cluster, Read(std::move(json), base));
  RETURN_IF_ERROR(Check(cluster));
  return cluster;
}

absl::StatusOr<proto::Cluster> ParseTfConfig(absl::string_view text, const Path& base) {
  ASSIGN_OR_RETURN(Json json, ParseJson(text));
  ASSIGN_OR_RETURN(proto::Cluster cluster, Read(std::move(json), base));
  if (!ProcessesOf(cluster).empty()) RETURN_IF_ERROR(Check(cluster));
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

std::vector<Member> HostsOf(const proto::Cluster& cluster) { return Listed(cluster, std::span(kRoles).subspan(1)); }

std::vector<Member> ProcessesOf(const proto::Cluster& cluster) {
  std::vector<Member> members = Listed(cluster, kRoles);
  std::erase_if(members, [&](const Member& member) { return member.role != Role::kChief && Leads(cluster, member); });
  return members;
}

int CountOf(const proto::Cluster& cluster, Role role) { return Listed(cluster, {&role, 1}).size(); }

bool Leads(const proto::Cluster& cluster, Member member) {
  return member.role == Role::kChief ||
         (member.role == Role::kWorker && cluster.has_leading_worker() && member.index == cluster.leading_worker());
}

absl::StatusOr<Address> AddressOf(const proto::Cluster& cluster, Member member) {
  if (member.role != Role::kChief && Leads(cluster, member)) return AddressOf(cluster, {Role::kChief, 0});
  const auto& addresses = AddressesOf(cluster, member.role);
  if (member.index < 0 || member.index >= addresses.size() || (cluster.dynamic() && addresses[member.index].empty())) {
    return BadInput("the cluster has no ", RoleName(member.role), " ", member.index, "; it has ",
                    Count(CountOf(cluster, member.role), RoleName(member.role)), ", counted from 0");
  }
  return Address::Parse(addresses[member.index]);
}

}  // namespace halyard
