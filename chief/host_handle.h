#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "base/task_queue.h"
#include "job/cluster.h"
#include "proto/control.pb.h"
#include "rpc/stream.h"

namespace halyard {

// The chief's end of one connection from a host. A host that comes back gets a new one. Thread-safe.
class HostHandle {
 public:
  HostHandle(Member member, const Address& address, proto::Hello hello, Stream& stream);

  const Member& member() const { return member_; }
  const proto::Hello& hello() const { return hello_; }
  const proto::Endpoint& endpoint() const { return endpoint_; }
  // "worker 1 at host:port"
  std::string Name() const;
  bool lost() const { return lost_; }
  // It still works, but should be relieved.
  bool leaving() const { return leaving_; }

  // Whether several topologies use it or, once it is lost, did so then.
  bool shared() const { return shared_; }
  void set_shared(bool shared);

  // Keeps work off a host that is slow or cut off, for twice as long each time.
  void Bench();
  bool benched() const;

  // Never waits. `done` is called on another thread with the reply, or never if the host is lost first. It may be null.
  void Send(proto::Command command, std::function<void(proto::Reply)> done = nullptr);

  // Delivers replies until the stream ends. The host is lost from then on, and the stream is not used again.
  void Serve(const std::function<void()>& on_leaving);

  // It is lost from now on. Its last command tells it to exit with `status`, unless that is null.
  void Disconnect(const absl::Status* status);

 private:
  const Member member_;
  const proto::Hello hello_;
  proto::Endpoint endpoint_;
  std::atomic<bool> lost_ = false;
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> shared_ = false;

  // The stream may be used under either lock, and is null once it has ended.
  Stream* stream_;
  std::mutex sending_;
  // Also guards all below.
  mutable std::mutex mutex_;
  int64_t last_id_ = 0;
  std::map<int64_t, std::function<void(proto::Reply)>> awaited_;
  Stopwatch since_benched_;
  double bench_seconds_ = 0;
  // So that a host that has stopped reading holds up no other.
  TaskQueue sender_;
};

using Hosts = std::vector<std::shared_ptr<HostHandle>>;

proto::Command ExitWith(const absl::Status& status);

}  // namespace halyard
