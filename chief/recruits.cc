#include "chief/recruits.h"

#include "base/console.h"
#include "base/hash.h"
#include "chief/calls.h"
#include "rpc/outcome.h"

namespace halyard {

Hosts Recruits::Ready(const Hosts& free, int count, const std::function<proto::Command::CreateReplica()>& spec) {
  std::erase_if(recruits_, [&](const Recruit& recruit) {
    const bool failed = recruit.progress->done && !recruit.progress->status.ok();
    if (failed) {
      Warn(absl::StrCat(recruit.host->Name(), " cannot join yet: ", recruit.progress->status.message()));
      recruit.host->Bench();
    }
    const bool dropped = failed || !std::ranges::contains(free, recruit.host);
    if (dropped) CloseGroup({recruit.host}, recruit.group);
    return dropped;
  });
  for (const auto& host : free) {
    if (recruits_.size() >= count || host->benched() || std::ranges::contains(recruits_, host, &Recruit::host))
      continue;
    const Recruit& recruit = recruits_.emplace_back(host, UniqueId(), std::make_shared<Progress>());
    Call call(host, recruit.group, 0);
    *call.command.mutable_warm_up() = spec();
    host->Send(call.command, [progress = recruit.progress](const proto::Reply& reply) {
      progress->status = FromOutcome(reply.outcome());
      progress->done = true;
    });
  }
  Hosts ready;
  for (const Recruit& recruit : recruits_) {
    if (ready.size() < count && recruit.progress->done && recruit.progress->status.ok()) ready.push_back(recruit.host);
  }
  return ready;
}

void Recruits::Dismiss() {
  for (const Recruit& recruit : std::exchange(recruits_, {})) CloseGroup({recruit.host}, recruit.group);
}

}  // namespace halyard
