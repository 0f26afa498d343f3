#include "chief/calls.h"

#include <condition_variable>
#include <set>

#include "base/patience.h"
#include "chief/listing.h"
#include "rpc/outcome.h"

namespace halyard {
namespace {

// Replies may still come after a failure has ended the wait.
struct Inbox {
  std::mutex mutex;
  std::condition_variable done;
  Replies replies;
  std::set<size_t> missing;

  void Take(size_t call, const Member& from, proto::Reply reply) {
    const std::lock_guard lock(mutex);
    if (!replies.status.ok()) return;
    missing.erase(call);
    if (const absl::Status status = FromOutcome(reply.outcome()); !status.ok()) {
      replies.status = absl::IsOutOfRange(status) ? status : In(from.Name(), status);
      replies.failed_call = call;
      if (reply.has_unreachable_shard()) replies.unreachable_shard = reply.unreachable_shard();
    }
    replies.all[call] = std::move(reply);
    if (missing.empty() || !replies.status.ok()) done.notify_one();
  }
};

}  // namespace

const HostHandle* FirstLost(const Hosts& hosts) {
  const auto lost = std::ranges::find_if(hosts, [](const auto& host) { return host->lost(); });
  return lost == hosts.end() ? nullptr : lost->get();
}

Replies Make(std::vector<Call> calls, const Waiting& waiting) {
  const auto inbox = std::make_shared<Inbox>();
  Hosts watched = waiting.needed;
  inbox->replies.all.resize(calls.size());
  for (size_t i = 0; i < calls.size(); ++i) inbox->missing.insert(i);
  for (size_t i = 0; i < calls.size(); ++i) {
    watched.push_back(calls[i].host);
    calls[i].host->Send(std::move(calls[i].command), [inbox, i, from = calls[i].host->member()](proto::Reply reply) {
      inbox->Take(i, from, std::move(reply));
    });
  }
  Patience patience(waiting.limit_seconds, /*quiet_seconds=*/15);
  const auto awaited = [&] {
    constexpr size_t kMostNamed = 8;
    std::vector<std::string> names;
    names.reserve(inbox->missing.size());
    for (const size_t i : inbox->missing) names.push_back(calls[i].host->Name());
    return absl::StrCat(Listing(std::move(names), kMostNamed, ", "), " ", waiting.purpose);
  };
  absl::Status& status = inbox->replies.status;
  std::unique_lock lock(inbox->mutex);
  while (!inbox->done.wait_for(lock, std::chrono::milliseconds(10),
                               [&] { return inbox->missing.empty() || !status.ok(); })) {
    if (const HostHandle* lost = FirstLost(watched)) status = Lost("lost ", lost->Name());
    if (waiting.check) status.Update(waiting.check());
    if (status.ok()) status = patience.Check(awaited);
  }
  return status.ok() ? std::move(inbox->replies)
                     : Replies{status, {}, inbox->replies.failed_call, inbox->replies.unreachable_shard};
}

void CloseGroup(const Hosts& hosts, const std::string& group) {
  for (const auto& host : std::set(hosts.begin(), hosts.end())) {
    Call close(host, group, 0);
    close.command.set_close(true);
    host->Send(close.command);
  }
}

}  // namespace halyard
