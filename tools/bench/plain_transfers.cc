#include "tools/bench/plain_transfers.h"

#include <arpa/inet.h>
#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/method_handler.h>
#include <netinet/tcp.h>

#include "base/clock.h"
#include "base/files.h"

namespace halyard {
namespace {

using Chunk = google::protobuf::BytesValue;

constexpr int kTcpPort = 2223;
constexpr int kGrpcPort = 2224;
constexpr size_t kChunkBytes = 1 << 20;
constexpr char kMethod[] = "/bench.Plain/Send";
constexpr auto kBidirectional = grpc::internal::RpcMethod::BIDI_STREAMING;

// A transfer ends with its first short chunk.
class Receiver : public grpc::Service {
 public:
  explicit Receiver(std::span<char> room) {
    const auto serve = [room](Service*, grpc::ServerContext*, grpc::ServerReaderWriter<Chunk, Chunk>* call) {
      size_t at = 0;
      for (Chunk chunk; call->Read(&chunk);) {
        at += chunk.value().copy(room.data() + at, room.size() - at);
        if (chunk.value().size() == kChunkBytes) continue;
        call->Write(Chunk());
        at = 0;
      }
      return grpc::Status::OK;
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        kMethod, kBidirectional, new grpc::internal::BidiStreamingHandler<Service, Chunk, Chunk>(serve, this)));
  }
};

// `attach` is bind or connect.
Descriptor TcpSocket(const std::string& host, int (*attach)(int, const sockaddr*, socklen_t)) {
  Descriptor made(socket(AF_INET, SOCK_STREAM, 0));
  const int on = 1;
  setsockopt(made.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const sockaddr_in where = {.sin_family = AF_INET, .sin_port = htons(kTcpPort), .sin_addr = {inet_addr(host.c_str())}};
  return attach(made.get(), reinterpret_cast<const sockaddr*>(&where), sizeof where) == 0 ? std::move(made)
                                                                                          : Descriptor();
}

class Sender : public PlainTransfers {
 public:
  Sender(const std::string& host, Descriptor socket)
      : socket_(std::move(socket)),
        channel_(grpc::CreateChannel(absl::StrCat("ipv4:", host, ":", kGrpcPort), grpc::InsecureChannelCredentials())),
        call_(grpc::internal::ClientReaderWriterFactory<Chunk, Chunk>::Create(channel_.get(), {kMethod, kBidirectional},
                                                                              &context_)) {}

  absl::Status ByTcp(std::span<const char> bytes) override {
    const size_t size = bytes.size();
    char done = 0;
    const bool moved = send(socket_.get(), &size, sizeof size, MSG_MORE) == sizeof size &&
                       send(socket_.get(), bytes.data(), size, 0) == size && recv(socket_.get(), &done, 1, 0) == 1;
    return moved ? absl::OkStatus() : SystemFailure("cannot send over TCP");
  }

  absl::Status ByGrpc(std::span<const char> bytes) override {
    for (size_t at = 0; at <= bytes.size(); at += kChunkBytes) {
      chunk_.mutable_value()->assign(bytes.data() + at, std::min(kChunkBytes, bytes.size() - at));
      call_->Write(chunk_);
    }
    Chunk done;
    return call_->Read(&done) ? absl::OkStatus() : Failure("cannot send over gRPC");
  }

 private:
  const Descriptor socket_;
  const std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  const std::unique_ptr<grpc::ClientReaderWriter<Chunk, Chunk>> call_;
  Chunk chunk_;
};

}  // namespace

absl::Status ServePlainTransfers(const std::string& host, std::span<char> room) {
  Receiver receiver(room);
  const std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .RegisterService(&receiver)
          .AddListeningPort(absl::StrCat(host, ":", kGrpcPort), grpc::InsecureServerCredentials())
          .BuildAndStart();
  const Descriptor listener = TcpSocket(host, bind);
  if (!server || listen(listener.get(), 1) != 0) return SystemFailure("cannot listen on " + host);
  const Descriptor client(accept(listener.get(), nullptr, nullptr));
  for (size_t size = 0; recv(client.get(), &size, sizeof size, MSG_WAITALL) == sizeof size;) {
    recv(client.get(), room.data(), std::min(size, room.size()), MSG_WAITALL);
    send(client.get(), "", 1, 0);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<PlainTransfers>> PlainTransfers::Dial(const std::string& host) {
  for (const Stopwatch waited; waited.Seconds() < 60; SleepSeconds(0.1)) {
    if (Descriptor socket = TcpSocket(host, connect); socket.valid()) {
      return std::make_unique<Sender>(host, std::move(socket));
    }
  }
  return Failure("nothing listens on ", host);
}

}  // namespace halyard
