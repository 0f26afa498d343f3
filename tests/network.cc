#include "tests/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <future>

namespace halyard {
namespace {

constexpr int kLargestPacket = 60000;

absl::Status Checked(int result, const char* action) { return result < 0 ? SystemFailure(action) : absl::OkStatus(); }

ifreq About(const char* device) {
  ifreq request{};
  std::strncpy(request.ifr_name, device, IFNAMSIZ - 1);
  return request;
}

// A namespace that a thread enters is left when the thread ends.
absl::Status OnNewThread(const std::function<absl::Status()>& body) {
  return std::async(std::launch::async, body).get();
}

}  // namespace

absl::Status WithOwnMounts(const std::function<absl::Status()>& body) {
  return OnNewThread([&] {
    RETURN_IF_ERROR(Checked(unshare(CLONE_FS | CLONE_NEWNS), "cannot make a mount namespace"));
    RETURN_IF_ERROR(Checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "cannot keep mounts private"));
    return body();
  });
}

std::string Network::AddressOf(int host) { return absl::StrCat("10.0.0.", host + 1); }

absl::Status Network::Plug(int host, Port& port) {
  RETURN_IF_ERROR(Checked(unshare(CLONE_NEWNET), "cannot make a network namespace"));
  ASSIGN_OR_RETURN(port.space, OpenFile("/proc/thread-self/ns/net", O_RDONLY));
  ASSIGN_OR_RETURN(port.device, OpenFile("/dev/net/tun", O_RDWR | O_NONBLOCK));
  ifreq request = About("wire");
  request.ifr_flags = IFF_TUN | IFF_NO_PI;
  RETURN_IF_ERROR(Checked(ioctl(port.device.get(), TUNSETIFF, &request), "cannot make a TUN device"));
  const Descriptor control(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  for (const auto& [setting, text] : {std::pair{SIOCSIFADDR, AddressOf(host)}, {SIOCSIFNETMASK, "255.255.255.0"}}) {
    const sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr(text.c_str())}};
    std::memcpy(&request.ifr_addr, &address, sizeof address);
    RETURN_IF_ERROR(Checked(ioctl(control.get(), setting, &request), "cannot set an address"));
  }
  request.ifr_mtu = kLargestPacket;
  RETURN_IF_ERROR(Checked(ioctl(control.get(), SIOCSIFMTU, &request), "cannot set the MTU"));
  for (const char* device : {"wire", "lo"}) {
    request = About(device);
    request.ifr_flags = IFF_UP;
    RETURN_IF_ERROR(Checked(ioctl(control.get(), SIOCSIFFLAGS, &request), "cannot bring a device up"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Network>> Network::Create(int hosts) {
  auto network = std::make_unique<Network>();
  network->ports_.resize(hosts);
  for (int host = 0; host < hosts; ++host)
    RETURN_IF_ERROR(OnNewThread([&] { return Plug(host, network->ports_[host]); }));
  network->switch_ = std::jthread([self = network.get()](const std::stop_token& stop) { self->Switch(stop); });
  return network;
}

absl::Status Network::On(int host, const Path& disk, const Path& mount_point,
                         const std::function<void()>& start) const {
  return WithOwnMounts([&] {
    const std::string name = absl::StrCat("host", host);
    RETURN_IF_ERROR(Checked(setns(ports_[host].space.get(), CLONE_NEWNET), "cannot enter a network namespace"));
    RETURN_IF_ERROR(Checked(unshare(CLONE_NEWUTS), "cannot make a UTS namespace"));
    RETURN_IF_ERROR(Checked(sethostname(name.data(), name.size()), "cannot name a host"));
    RETURN_IF_ERROR(
        Checked(mount(disk.c_str(), mount_point.c_str(), nullptr, MS_BIND, nullptr), "cannot mount a disk"));
    start();
    return absl::OkStatus();
  });
}

void Network::Cut(int a, int b) {
  const std::lock_guard lock(mutex_);
  cuts_.insert({{a, b}, {b, a}});
}

void Network::Isolate(int host) {
  for (size_t other = 0; other < ports_.size(); ++other) Cut(host, other);
}

void Network::Heal() {
  const std::lock_guard lock(mutex_);
  cuts_.clear();
}

void Network::Delay(double seconds) {
  const std::lock_guard lock(mutex_);
  delay_ = seconds;
}

void Network::Switch(const std::stop_token& stop) {
  std::vector<pollfd> devices(ports_.size());
  std::ranges::transform(ports_, devices.begin(), [](const Port& port) { return pollfd{port.device.get(), POLLIN}; });
  std::deque<Packet> in_flight;
  std::string bytes(kLargestPacket, 0);
  while (!stop.stop_requested()) {
    poll(devices.data(), devices.size(), in_flight.empty() ? 20 : 1);
    const std::lock_guard lock(mutex_);
    for (size_t from = 0; from < devices.size(); ++from) {
      for (ssize_t size = 0; (size = read(devices[from].fd, bytes.data(), bytes.size())) > 0;) {
        iphdr header{};
        std::memcpy(&header, bytes.data(), sizeof header);
        const int to = (ntohl(header.daddr) & 0xff) - 1;
        if (header.version != IPVERSION || to < 0 || to >= devices.size() || cuts_.contains({from, to})) continue;
        in_flight.push_back({clock_.Seconds() + delay_, to, bytes.substr(0, size)});
      }
    }
    for (; !in_flight.empty() && in_flight.front().due <= clock_.Seconds(); in_flight.pop_front()) {
      // A packet that cannot be delivered is lost, as on any network.
      std::ignore =
          write(devices[in_flight.front().to].fd, in_flight.front().bytes.data(), in_flight.front().bytes.size());
    }
  }
}

}  // namespace halyard
