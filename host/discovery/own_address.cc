#include "host/discovery/own_address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "base/machine.h"

namespace halyard {
namespace {

// Nothing for loopback.
std::optional<std::string> HostOf(const sockaddr* address, socklen_t size) {
  char text[NI_MAXHOST];
  if (getnameinfo(address, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST) != 0) return std::nullopt;
  const Address own = {address->sa_family == AF_INET6 ? absl::StrCat("[", text, "]") : text};
  return own.IsLoopback() ? std::nullopt : std::optional(own.host);
}

std::optional<std::string> RouteTo(absl::string_view host) {
  const std::string name(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  const addrinfo hints = {.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), "9", &hints, &found) != 0) return std::nullopt;
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    // Connecting a datagram socket sends nothing; it only picks the route.
    const Descriptor probe(socket(each->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_storage storage = {};
    auto* own = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof storage;
    if (connect(probe.get(), each->ai_addr, each->ai_addrlen) != 0 || getsockname(probe.get(), own, &size) != 0)
      continue;
    if (std::optional<std::string> text = HostOf(own, size)) return text;
  }
  return std::nullopt;
}

}  // namespace

std::string OwnHostTowards(const Address& peer) { return RouteTo(peer.host).value_or(peer.host); }

std::string OwnHost() {
  if (std::optional<std::string> named = RouteTo(HostName())) return *std::move(named);
  ifaddrs* interfaces = nullptr;
  if (getifaddrs(&interfaces) != 0) return HostName();
  const absl::Cleanup release = [&] { freeifaddrs(interfaces); };
  for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET || (each->ifa_flags & IFF_RUNNING) == 0)
      continue;
    if (std::optional<std::string> host = HostOf(each->ifa_addr, sizeof(sockaddr_in))) return *std::move(host);
  }
  return HostName();
}

}  // namespace halyard
