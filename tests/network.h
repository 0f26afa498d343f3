#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "base/clock.h"
#include "base/files.h"

namespace halyard {

// Hosts on one machine, each a network namespace whose only device leads to a switch in this process. The switch can
// drop or delay their packets. Nothing reaches any other network, and nothing outlives this.
class Network {
 public:
  // Fails if this process may not make namespaces or TUN devices.
  static absl::StatusOr<std::unique_ptr<Network>> Create(int hosts);

  static std::string AddressOf(int host);

  // Runs `start` on a thread that is on that host: it has the host's network and name, and sees `disk` at
  // `mount_point`. Processes that it starts stay there.
  absl::Status On(int host, const Path& disk, const Path& mount_point, const std::function<void()>& start) const;

  void Cut(int a, int b);
  // Cuts it from all others.
  void Isolate(int host);
  void Heal();
  // Each way.
  void Delay(double seconds);

 private:
  struct Port {
    Descriptor space;
    Descriptor device;
  };
  struct Packet {
    double due;
    int to;
    std::string bytes;
  };

  static absl::Status Plug(int host, Port& port);
  void Switch(const std::stop_token& stop);

  std::vector<Port> ports_;
  const Stopwatch clock_;
  std::mutex mutex_;
  std::set<std::pair<int, int>> cuts_;
  double delay_ = 0;
  std::jthread switch_;
};

// Runs `body` on a thread whose mounts are its own and end with it.
absl::Status WithOwnMounts(const std::function<absl::Status()>& body);

}  // namespace halyard
