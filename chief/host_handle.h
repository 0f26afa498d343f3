#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>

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

  // `done` is called on another thread with the reply, or never if the host is lost first. It may be null.
  void Send(proto::Command command, std::function<void(proto::Reply)> done = nullptr);

  // Delivers replies until the stream ends. The host is lost from then on, and the stream is not used again.
  void Serve();

  void Disconnect();

 private:
  const Member member_;
  const proto::Hello hello_;
  proto::Endpoint endpoint_;
  Stream& stream_;
  std::atomic<bool> lost_ = false;

  std::mutex sending_;
  // Guards the two below, and changes to `lost_`.
  std::mutex mutex_;
  int64_t last_id_ = 0;
  std::map<int64_t, std::function<void(proto::Reply)>> awaited_;
};

}  // namespace halyard
