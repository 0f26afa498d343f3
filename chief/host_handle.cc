#include "chief/host_handle.h"

#include <algorithm>

#include "rpc/outcome.h"

namespace halyard {
namespace {

constexpr double kFirstBenchSeconds = 10;
constexpr double kLongestBenchSeconds = 600;

}  // namespace

proto::Command ExitWith(const absl::Status& status) {
  proto::Command command;
  *command.mutable_exit() = ToOutcome(status);
  return command;
}

HostHandle::HostHandle(Member member, const Address& address, proto::Hello hello, Stream& stream)
    : member_(member), hello_(std::move(hello)), stream_(&stream) {
  endpoint_.set_name(member_.Name());
  endpoint_.set_address(Address{address.host, hello_.port()}.Text());
  endpoint_.set_incarnation(hello_.incarnation());
}

std::string HostHandle::Name() const { return absl::StrCat(endpoint_.name(), " at ", endpoint_.address()); }

void HostHandle::set_shared(bool shared) {
  if (!lost_) shared_ = shared;
}

void HostHandle::Bench() {
  const std::lock_guard lock(mutex_);
  since_benched_.Restart();
  bench_seconds_ = std::clamp(2 * bench_seconds_, kFirstBenchSeconds, kLongestBenchSeconds);
}

bool HostHandle::benched() const {
  const std::lock_guard lock(mutex_);
  return since_benched_.Seconds() < bench_seconds_;
}

void HostHandle::Send(proto::Command command, std::function<void(proto::Reply)> done) {
  if (done) {
    const std::lock_guard lock(mutex_);
    command.set_id(++last_id_);
    awaited_[last_id_] = std::move(done);
  }
  sender_.Post([this, command = std::move(command)] {
    const std::lock_guard lock(sending_);
    if (stream_ != nullptr && !stream_->Send(command).ok()) stream_->Cancel();
  });
}

void HostHandle::Serve(const std::function<void()>& on_leaving) {
  for (proto::Reply reply; stream_->Receive(reply).ok();) {
    if (reply.leaving() && !leaving_.exchange(true)) on_leaving();
    std::unique_lock lock(mutex_);
    const auto call = awaited_.extract(reply.id());
    lock.unlock();
    if (call) call.mapped()(std::exchange(reply, {}));
  }
  lost_ = true;
  stream_->Cancel();
  const std::scoped_lock lock(sending_, mutex_);
  stream_ = nullptr;
  awaited_.clear();
}

void HostHandle::Disconnect(const absl::Status* status) {
  lost_ = true;
  if (status != nullptr) return Send(ExitWith(*status));
  const std::lock_guard lock(mutex_);
  if (stream_ != nullptr) stream_->Cancel();
}

}  // namespace halyard
