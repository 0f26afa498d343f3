#include "rpc/local_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "base/clock.h"

namespace halyard {
namespace {

constexpr timeval kPatience = {.tv_sec = 10};

Descriptor NewSocket() { return Descriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)); }

// Calls bind or connect.
int WithName(decltype(&connect) call, const Descriptor& socket, const std::string& incarnation) {
  sockaddr_un name = {.sun_family = AF_UNIX};
  const size_t length = ("halyard-" + incarnation).copy(name.sun_path + 1, sizeof name.sun_path - 1);
  return call(socket.get(), reinterpret_cast<sockaddr*>(&name), offsetof(sockaddr_un, sun_path) + 1 + length);
}

void LimitWaits(const Descriptor& socket) {
  for (const int limit : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket.get(), SOL_SOCKET, limit, &kPatience, sizeof kPatience);
  }
}

bool PeerIsThisUser(const Descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

// One message, with room for one descriptor.
struct Packet {
  explicit Packet(std::string bytes) : text(std::move(bytes)) {}

  std::string text;
  iovec body = {text.data(), text.size()};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

bool Send(const Descriptor& socket, const google::protobuf::Message& message, const Descriptor* segment) {
  Packet packet(message.SerializeAsString());
  if (segment == nullptr) {
    packet.header.msg_controllen = 0;
  } else {
    cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
    *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    const int fd = segment->get();
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  }
  return TEMP_FAILURE_RETRY(sendmsg(socket.get(), &packet.header, MSG_NOSIGNAL)) > 0;
}

bool Receive(const Descriptor& socket, google::protobuf::Message& message, Descriptor& segment) {
  Packet packet(std::string(4096, '\0'));
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket.get(), &packet.header, MSG_CMSG_CLOEXEC));
  if (size <= 0) return false;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    segment = Descriptor(fd);
  }
  return message.ParseFromArray(packet.text.data(), size);
}

// Invalid unless the process runs on this host as this user.
Descriptor Connect(const std::string& incarnation) {
  Descriptor socket = NewSocket();
  LimitWaits(socket);
  if (TEMP_FAILURE_RETRY(WithName(connect, socket, incarnation)) != 0 || !PeerIsThisUser(socket)) return {};
  return socket;
}

}  // namespace

bool ListensLocally(const std::string& incarnation) { return Connect(incarnation).valid(); }

absl::StatusOr<Descriptor> AskLocally(const std::string& incarnation, const proto::LocalRequest& request,
                                      const Descriptor* segment) {
  const Descriptor socket = Connect(incarnation);
  if (!socket.valid()) return absl::NotFoundError("it does not run on this host as this user");
  proto::LocalReply reply;
  Descriptor answer;
  if (!Send(socket, request, segment) || !Receive(socket, reply, answer)) return Lost("it does not answer");
  if (reply.lost()) return Lost(reply.error());
  if (!answer.valid()) return Failure(reply.error().empty() ? "too many open files" : reply.error());
  return answer;
}

absl::StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start(const std::string& incarnation, Handler handler) {
  Descriptor listener = NewSocket();
  if (WithName(bind, listener, incarnation) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return SystemFailure("cannot listen on a Unix socket");
  }
  return std::make_unique<LocalServer>(std::move(listener), std::move(handler));
}

LocalServer::LocalServer(Descriptor listener, Handler handler)
    : listener_(std::move(listener)), handler_(std::move(handler)), thread_([this] { Serve(); }) {}

LocalServer::~LocalServer() { shutdown(listener_.get(), SHUT_RDWR); }

void LocalServer::Serve() {
  while (true) {
    const Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket.valid()) {
      if (errno == EINVAL) return;  // Shut down.
      SleepSeconds(0.01);
      continue;
    }
    LimitWaits(socket);
    proto::LocalRequest request;
    Descriptor segment;
    if (!PeerIsThisUser(socket) || !Receive(socket, request, segment)) continue;
    const absl::StatusOr<Descriptor> answer = handler_(request, std::move(segment));
    proto::LocalReply reply;
    reply.set_error(std::string(answer.status().message()));
    reply.set_lost(absl::IsUnavailable(answer.status()));
    Send(socket, reply, answer.ok() ? &*answer : nullptr);
  }
}

}  // namespace halyard
