#include "chief/watch/glances.h"

#include <condition_variable>

#include "base/trace.h"

namespace halyard {

void SendGlance(HostHandle& host, bool trace, std::function<void(Glimpse)> done) {
  proto::Command command;
  command.mutable_glance()->set_trace(trace);
  host.Send(std::move(command), [done = std::move(done), asked = NowNanoseconds()](proto::Reply reply) {
    done({std::move(*reply.mutable_sight()), asked, NowNanoseconds()});
  });
}

std::vector<std::optional<Glimpse>> GlanceAt(const Hosts& hosts, double seconds) {
  // Answers may come after the wait has ended.
  struct Inbox {
    std::mutex mutex;
    std::condition_variable changed;
    std::vector<std::optional<Glimpse>> glimpses;
    size_t count = 0;
  };
  const auto inbox = std::make_shared<Inbox>();
  inbox->glimpses.resize(hosts.size());
  for (size_t i = 0; i < hosts.size(); ++i) {
    SendGlance(*hosts[i], /*trace=*/false, [inbox, i](Glimpse glimpse) {
      const std::lock_guard lock(inbox->mutex);
      inbox->glimpses[i] = std::move(glimpse);
      ++inbox->count;
      inbox->changed.notify_one();
    });
  }
  std::unique_lock lock(inbox->mutex);
  inbox->changed.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return inbox->count == hosts.size(); });
  return inbox->glimpses;
}

}  // namespace halyard
