#include "chief/identify.h"

#include "job/tf_config.h"
#include "rpc/stream.h"

namespace halyard {
namespace {

constexpr size_t kMostHelloBytes = 1 << 16;

bool IsSound(const proto::Hello& hello) {
  return hello.ByteSizeLong() <= kMostHelloBytes && hello.cores() > 0 && hello.memory_bytes() > 0 && hello.port() > 0 &&
         hello.port() <= 65535 &&
         std::ranges::all_of(hello.gpus(), [](const auto& gpu) { return gpu.memory_bytes() > 0; });
}

bool MayJoinUnlisted(const proto::Cluster& cluster, const Member& member) {
  return member.index >= 0 && member.index < kMostWorkers &&
         (member.role == Role::kEvaluator || (member.role == Role::kWorker && cluster.dynamic()));
}

}  // namespace

absl::StatusOr<Address> AddressOfHost(const proto::Hello& hello, const proto::Cluster& cluster, const Member& member) {
  absl::StatusOr<Address> listed = AddressOf(cluster, member);
  if (listed.ok() && !listed->IsUnknown()) return listed;
  return In(member.Name(), Address::Parse(Address{hello.host(), hello.port()}.Text()));
}

absl::StatusOr<Member> Identify(const proto::Hello& hello, const proto::Cluster& cluster,
                                const std::string& job_folder) {
  if (hello.protocol_version() != kProtocolVersion) {
    return BadInput("the chief speaks protocol ", kProtocolVersion, " and this role ", hello.protocol_version(),
                    "; run the same Halyard on every host");
  }
  if (!IsSound(hello)) return BadInput("its greeting is malformed");
  ASSIGN_OR_RETURN(const Role role, ParseRole(hello.role()));
  const Member member = {role, hello.index()};
  // A role that knows only part of the cluster sends no fingerprint.
  const bool agrees = !hello.has_cluster() || cluster.dynamic() || hello.cluster() == Fingerprint(cluster);
  if (role == Role::kChief || !agrees || !(AddressOf(cluster, member).ok() || MayJoinUnlisted(cluster, member))) {
    return BadInput(member.Name(),
                    " belongs to another cluster than the chief's; give every role the same cluster file");
  }
  if (hello.has_job() && hello.job() != job_folder) {
    return BadInput(member.Name(), " is left from the job in ", hello.job(),
                    ", and this chief runs another; start it again");
  }
  RETURN_IF_ERROR(AddressOfHost(hello, cluster, member).status());
  return member;
}

}  // namespace halyard
