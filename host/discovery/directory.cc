// A caller sends the name of its launch and then a cluster: the chief's view, or an empty one to ask for that.
#include "host/discovery/directory.h"

#include <google/protobuf/wrappers.pb.h>

#include "base/patience.h"
#include "base/sleep.h"
#include "chief/interrupt.h"

namespace halyard {
namespace {

constexpr double kRedialSeconds = 0.1;

bool NamesChief(const proto::Cluster& cluster) { return AddressOf(cluster, {Role::kChief, 0}).ok(); }

absl::StatusOr<proto::Cluster> Exchange(Stream& stream, const std::string& launch, proto::Cluster cluster) {
  google::protobuf::StringValue name;
  name.set_value(launch);
  if (stream.Send(name).ok()) stream.Send(cluster).IgnoreError();
  RETURN_IF_ERROR(stream.Receive(cluster));
  return cluster;
}

}  // namespace

std::optional<proto::Cluster> Directory::Known() {
  const std::lock_guard lock(mutex_);
  return cluster_;
}

StreamServer::Handler Directory::Handler() {
  return [this](Stream& stream) {
    google::protobuf::StringValue launch;
    proto::Cluster told;
    RETURN_IF_ERROR(stream.Receive(launch));
    RETURN_IF_ERROR(stream.Receive(told));
    if (launch.value() != launch_) return Failure("another job is there");
    if (!NamesChief(told)) {
      const std::optional<proto::Cluster> known = Known();
      return known ? stream.Send(*known) : Failure("it has not heard from the chief yet");
    }
    {
      const std::lock_guard lock(mutex_);
      cluster_ = told;
    }
    // The stream stays open, so that the herald notices when this process is gone.
    return stream.Receive(told);
  };
}

absl::StatusOr<proto::Cluster> Directory::Await(const Address& address, const Credential& credential,
                                                double wait_seconds) {
  ASSIGN_OR_RETURN(const auto server, StreamServer::Start(address, credential, {{kDirectoryMethod, Handler()}}));
  for (Patience patience(wait_seconds); !Known(); SleepSeconds(kRedialSeconds)) {
    RETURN_IF_ERROR(CheckInterrupt());
    RETURN_IF_ERROR(patience.Check([&] { return "worker 0, which leads, to call at " + address.Text(); }));
  }
  return *Known();
}

absl::StatusOr<proto::Cluster> AskDirectories(const std::vector<Address>& addresses, const std::string& who,
                                              const std::string& launch, const Credential& credential,
                                              double wait_seconds) {
  Patience patience(wait_seconds);
  for (size_t turn = 0;; ++turn, SleepSeconds(kRedialSeconds)) {
    const Address& address = addresses[turn % addresses.size()];
    absl::StatusOr<proto::Cluster> cluster = Exchange(*Stream::Dial(address, credential, kDirectoryMethod), launch, {});
    if (cluster.ok()) return NamesChief(*cluster) ? cluster : Failure(who, " sent a malformed cluster");
    if (absl::IsUnauthenticated(cluster.status())) {
      return BadInput(who, " at ", address.Text(), " has another credential; replace ", credential.file.string(),
                      " with a copy of the chief's");
    }
    RETURN_IF_ERROR(CheckInterrupt());
    RETURN_IF_ERROR(patience.Check(
        [&] { return absl::StrCat(who, " at ", address.Text(), " (", cluster.status().message(), ")"); }));
  }
}

std::vector<std::jthread> StartHeralds(const proto::Cluster& cluster, const Credential& credential) {
  std::vector<std::jthread> heralds;
  for (const Member& member : HostsOf(cluster)) {
    if (member.role != Role::kPs) continue;
    heralds.emplace_back([=](const std::stop_token& stop) {
      do {
        const std::unique_ptr<Stream> ps = Stream::Dial(*AddressOf(cluster, member), credential, kDirectoryMethod);
        const std::stop_callback cancel(stop, [&] { ps->Cancel(); });
        Exchange(*ps, "", cluster).IgnoreError();
      } while (SleepUnlessStopped(stop, kRedialSeconds));
    });
  }
  return heralds;
}

}  // namespace halyard
