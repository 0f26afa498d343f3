#include "chief/host_handle.h"

namespace halyard {

HostHandle::HostHandle(Member member, const Address& address, proto::Hello hello, Stream& stream)
    : member_(member), hello_(std::move(hello)), stream_(stream) {
  endpoint_.set_name(member_.Name());
  endpoint_.set_address(Address{address.host, hello_.port()}.Text());
  endpoint_.set_incarnation(hello_.incarnation());
}

std::string HostHandle::Name() const { return absl::StrCat(endpoint_.name(), " at ", endpoint_.address()); }

void HostHandle::Send(proto::Command command, std::function<void(proto::Reply)> done) {
  if (done) {
    const std::lock_guard lock(mutex_);
    command.set_id(++last_id_);
    awaited_[last_id_] = std::move(done);
  }
  const std::lock_guard lock(sending_);
  if (!lost_ && !stream_.Send(command).ok()) stream_.Cancel();
}

void HostHandle::Serve() {
  for (proto::Reply reply; stream_.Receive(reply).ok();) {
    std::unique_lock lock(mutex_);
    const auto call = awaited_.extract(reply.id());
    lock.unlock();
    if (call) call.mapped()(std::exchange(reply, {}));
  }
  stream_.Cancel();
  const std::scoped_lock lock(sending_, mutex_);
  lost_ = true;
}

void HostHandle::Disconnect() {
  const std::lock_guard lock(mutex_);
  if (!lost_) stream_.Cancel();
}

}  // namespace halyard
