#include "rpc/stream.h"

#include <arpa/inet.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/impl/codegen/method_handler.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/sync_stream.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "base/clock.h"
#include "base/heap.h"
#include "rpc/health.h"
#include "rpc/health_check.pb.h"

namespace halyard {
namespace {

using Bytes = grpc::ByteBuffer;
constexpr auto kBidirectional = grpc::internal::RpcMethod::BIDI_STREAMING;
constexpr int kMaxFrameBytes = 4 * kPayloadBytes;

// For both ends.
constexpr std::pair<const char*, int> kSettings[] = {
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kMaxFrameBytes},
    {GRPC_ARG_KEEPALIVE_TIME_MS, 2000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 7000},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kPayloadBytes},
    // By default a second server binds a busy port without an error.
    {GRPC_ARG_ALLOW_REUSEPORT, 0},
    // A cluster's traffic never belongs on the proxy that the environment names.
    {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
    // Retrying would hold on to sent frames.
    {GRPC_ARG_ENABLE_RETRIES, 0},
    // Each stream has a connection of its own, and no memory of earlier failures.
    {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
    // Despite its name, the time allowed to connect.
    {GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 9000},
};

// Each stream has a thread.
constexpr int kMostStreams = 16384;

constexpr char kPollVariable[] = "GRPC_POLL_STRATEGY";

std::atomic<int64_t> failed_handshakes = 0;
std::atomic<bool> many_peers = false;

// Failures reach the user once, as statuses; GRPC_VERBOSITY brings gRPC's own log back. A server hears of a failed
// handshake in no other way than through this log.
void SetUpGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (std::getenv("GRPC_VERBOSITY") == nullptr) {
      gpr_set_log_function([](gpr_log_func_args* line) {
        failed_handshakes += absl::StrContains(line->message, "Handshake failed with fatal");
      });
    }
    // Debian's Abseil keeps a graph of every lock's order by default, under one global lock.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // gRPC reads into memory from malloc.
    KeepFreedMemory(32 << 20);
    // With epoll one thread waits for all and wakes the others, and with poll each waits for its own socket. But a
    // server's listener then looks at every connection whenever it wakes. The programs that a role starts inherit
    // nothing.
    const bool chooses = !many_peers && std::getenv(kPollVariable) == nullptr;
    if (chooses) setenv(kPollVariable, "poll", /*replace=*/0);
    grpc_init();  // Never undone, which spares each stream's end a shutdown of the library.
    if (chooses) unsetenv(kPollVariable);
  });
}

// "localhost" needs no name service.
std::string NumericHost(const Address& address) { return address.host == "localhost" ? "127.0.0.1" : address.host; }

// On the wire: the header's length in four bytes, the header, the payload.
class FramedStream : public Stream {
 public:
  absl::Status SendMade(const google::protobuf::Message& header, size_t payload_bytes,
                        absl::FunctionRef<void(std::byte*)> make) override {
    const grpc::Slice frame = Frame(header, payload_bytes);
    make(reinterpret_cast<std::byte*>(const_cast<uint8_t*>(frame.end() - payload_bytes)));
    return SendSlices({&frame, 1});
  }

  absl::Status Lend(const google::protobuf::Message& header, std::span<const std::byte> payload,
                    std::shared_ptr<const void> owner) override {
    using Owner = decltype(owner);
    const auto release = [](void* held) { delete static_cast<Owner*>(held); };
    const grpc::Slice slices[] = {Frame(header, 0), grpc::Slice(const_cast<std::byte*>(payload.data()), payload.size(),
                                                                release, new Owner(std::move(owner)))};
    return SendSlices(slices);
  }

  absl::Status Receive(google::protobuf::Message& header) override {
    Bytes frame;
    RETURN_IF_ERROR(Read(frame));
    unread_ = frame.Length();
    slice_ = offset_ = 0;
    uint32_t length = 0;
    if (frame.Dump(&slices_).ok() && Take(&length, sizeof length) && length <= unread_) {
      header_.resize(length);
      if (Take(header_.data(), length) && header.ParseFromString(header_)) return absl::OkStatus();
    }
    return Failure("received a malformed message");
  }

  absl::StatusOr<int64_t> TakeRuns(int64_t most_bytes,
                                   absl::FunctionRef<void(std::span<const std::byte>)> take) override {
    const int64_t size = unread_;
    if (size > most_bytes) return Failure("received a payload that is too large");
    while (unread_ > 0) {
      // A line that lies in several slices is put together first.
      std::array<std::byte, 64> line;
      if (const size_t whole = (slices_[slice_].size() - offset_) / line.size() * line.size(); whole > 0) {
        take(Next(whole));
      } else {
        const size_t count = std::min(line.size(), unread_);
        Take(line.data(), count);
        take({line.data(), count});
      }
    }
    return size;
  }

 private:
  virtual bool Write(const Bytes& frame) = 0;
  virtual absl::Status Read(Bytes& frame) = 0;

  static grpc::Slice Frame(const google::protobuf::Message& header, size_t room) {
    const uint32_t length = header.ByteSizeLong();
    grpc::Slice frame(sizeof length + length + room);
    auto* start = const_cast<uint8_t*>(frame.begin());
    std::memcpy(start, &length, sizeof length);
    header.SerializeWithCachedSizesToArray(start + sizeof length);
    return frame;
  }

  absl::Status SendSlices(std::span<const grpc::Slice> slices) {
    return Write(Bytes(slices.data(), slices.size())) ? absl::OkStatus() : Lost("the connection is closed");
  }

  // As many unread bytes as lie in one slice, up to `most`.
  std::span<const std::byte> Next(size_t most) {
    const grpc::Slice& slice = slices_[slice_];
    const std::span run(slice.begin() + offset_, std::min(most, slice.size() - offset_));
    unread_ -= run.size();
    offset_ += run.size();
    if (offset_ == slice.size()) ++slice_, offset_ = 0;
    return std::as_bytes(run);
  }

  bool Take(void* out, size_t count) {
    if (count > unread_) return false;
    for (auto* to = static_cast<std::byte*>(out); count > 0;) {
      const std::span<const std::byte> run = Next(count);
      to = std::copy(run.begin(), run.end(), to);
      count -= run.size();
    }
    return true;
  }

  std::vector<grpc::Slice> slices_;
  size_t slice_ = 0;
  size_t offset_ = 0;
  size_t unread_ = 0;
  std::string header_;
};

class ClientStream : public FramedStream {
 public:
  ClientStream(std::shared_ptr<grpc::Channel> channel, const char* method)
      : channel_(std::move(channel)),
        // What protoc's gRPC plug-in would write, but for raw bytes in place of a message type.
        call_(grpc::internal::ClientReaderWriterFactory<Bytes, Bytes>::Create(channel_.get(), {method, kBidirectional},
                                                                              &context_)) {}

  ~ClientStream() override { context_.TryCancel(); }

  void Cancel() override { context_.TryCancel(); }

 private:
  bool Write(const Bytes& frame) override {
    const std::lock_guard lock(writing_);
    return end_.ok() && call_->Write(frame);
  }

  absl::Status Read(Bytes& frame) override {
    if (!end_.ok() || call_->Read(&frame)) return end_;
    const std::lock_guard lock(writing_);
    const grpc::Status status = call_->Finish();
    const std::string& cause = status.error_message();
    // A handler's own errors travel as ABORTED. All else is the connection's doing.
    if (status.error_code() == grpc::ABORTED) return end_ = Failure(cause);
    if (absl::StrContains(cause, "Ssl handshake failed"))
      return end_ = absl::UnauthenticatedError("it has another credential, or none");
    const size_t detail = cause.rfind(": ");
    return end_ = Lost(status.ok() ? "the connection is closed"
                                   : cause.substr(detail == std::string::npos ? 0 : detail + 2));
  }

  std::shared_ptr<grpc::Channel> channel_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<Bytes, Bytes>> call_;
  std::mutex writing_;
  absl::Status end_;
};

class ServedStream : public FramedStream {
 public:
  ServedStream(grpc::ServerContext& context, grpc::ServerReaderWriter<Bytes, Bytes>& call)
      : context_(context), call_(call) {}

  void Cancel() override { context_.TryCancel(); }

 private:
  bool Write(const Bytes& frame) override { return call_.Write(frame); }
  absl::Status Read(Bytes& frame) override {
    return call_.Read(&frame) ? absl::OkStatus() : Lost("the connection is closed");
  }

  grpc::ServerContext& context_;
  grpc::ServerReaderWriter<Bytes, Bytes>& call_;
};

using ServedCall = grpc::ServerReaderWriter<Bytes, Bytes>;

// Serves Check or, until the caller hangs up, Watch. gRPC's own health service would start threads in every role that
// poll beside the callers' own, and hand their frames over late.
grpc::Status AnswerHealth(grpc::ServerContext& context, ServedCall& call, bool watch) {
  Bytes frame;
  grpc::Slice bytes;
  proto::HealthRequest request;
  if (!call.Read(&frame) || !frame.DumpToSingleSlice(&bytes).ok() ||
      !request.ParseFromArray(bytes.begin(), bytes.size())) {
    return {grpc::INVALID_ARGUMENT, "that is no health check"};
  }
  for (proto::HealthReply reply; !context.IsCancelled(); SleepSeconds(0.05)) {
    const std::optional<bool> serving = IsServing(request.service());
    if (!serving && !watch) return {grpc::NOT_FOUND, R"(the services are "" and "ready")"};
    const auto status = !serving   ? proto::HealthReply::unknown_service
                        : *serving ? proto::HealthReply::serving
                                   : proto::HealthReply::not_serving;
    if (reply.has_status() && reply.status() == status) continue;
    reply.set_status(status);
    const grpc::Slice answer(reply.SerializeAsString());
    if (!call.Write(Bytes(&answer, 1)) || !watch) break;
  }
  return grpc::Status::OK;
}

class GrpcServer : public StreamServer, private grpc::Service {
 public:
  GrpcServer() {
    AddCall("/grpc.health.v1.Health/Check",
            [](auto& context, ServedCall& call) { return AnswerHealth(context, call, /*watch=*/false); });
    AddCall("/grpc.health.v1.Health/Watch",
            [](auto& context, ServedCall& call) { return AnswerHealth(context, call, /*watch=*/true); });
  }

  ~GrpcServer() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now());
  }

  void Add(const char* method, const Handler& handler) {
    AddCall(method, [handler](grpc::ServerContext& context, ServedCall& call) {
      ServedStream stream(context, call);
      const absl::Status status = handler(stream);
      if (status.ok()) return grpc::Status::OK;
      return grpc::Status(absl::IsUnavailable(status) ? grpc::UNAVAILABLE : grpc::ABORTED,
                          std::string(status.message()));
    });
  }

  bool Listen(const std::string& address, std::shared_ptr<grpc::ServerCredentials> credentials) {
    grpc::ServerBuilder builder;
    for (const auto& [name, value] : kSettings) builder.AddChannelArgument(name, value);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostStreams));
    server_ = builder.RegisterService(this).AddListeningPort(address, std::move(credentials), &port_).BuildAndStart();
    return server_ && port_ > 0;
  }

  int port() const override { return port_; }

 private:
  void AddCall(const char* method, const std::function<grpc::Status(grpc::ServerContext&, ServedCall&)>& answer) {
    const auto serve = [answer](Service*, grpc::ServerContext* context, ServedCall* call) {
      return answer(*context, *call);
    };
    AddMethod(new grpc::internal::RpcServiceMethod(
        method, kBidirectional, new grpc::internal::BidiStreamingHandler<Service, Bytes, Bytes>(serve, this)));
  }

  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

std::shared_ptr<grpc::ServerCredentials> ServerCredentials(const Credential& credential) {
  if (credential.insecure()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = credential.certificate_pem;
  options.pem_key_cert_pairs.push_back({credential.key_pem, credential.certificate_pem});
  return grpc::SslServerCredentials(options);
}

}  // namespace

absl::Status Stream::Send(const google::protobuf::Message& header, std::span<const std::byte> payload) {
  return SendMade(header, payload.size(), [&](std::byte* to) { std::ranges::copy(payload, to); });
}

absl::StatusOr<int64_t> Stream::TakePayload(std::span<std::byte> room) {
  std::byte* to = room.data();
  return TakeRuns(room.size(), [&](std::span<const std::byte> run) { to = std::copy(run.begin(), run.end(), to); });
}

absl::Status Stream::SendAll(const google::protobuf::Message& header, std::span<const std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += kPayloadBytes) {
    RETURN_IF_ERROR(Send(header, bytes.subspan(at, std::min<size_t>(kPayloadBytes, bytes.size() - at))));
  }
  return absl::OkStatus();
}

absl::Status Stream::ReceiveAll(google::protobuf::Message& header, std::span<std::byte> room) {
  while (!room.empty()) {
    RETURN_IF_ERROR(Receive(header));
    ASSIGN_OR_RETURN(const int64_t bytes, TakePayload(room));
    if (bytes == 0) return Failure("received an empty payload");
    room = room.subspan(bytes);
  }
  return absl::OkStatus();
}

std::unique_ptr<Stream> Stream::Dial(const Address& address, const Credential& credential, const char* method) {
  SetUpGrpc();
  grpc::ChannelArguments arguments;
  for (const auto& [name, value] : kSettings) arguments.SetInt(name, value);
  if (!credential.insecure()) arguments.SetSslTargetNameOverride(Credential::kSubject);
  const auto credentials =
      credential.insecure()
          ? grpc::InsecureChannelCredentials()
          : grpc::SslCredentials({credential.certificate_pem, credential.key_pem, credential.certificate_pem});
  const std::string target = absl::StrCat("dns:///", NumericHost(address), ":", address.port);
  return std::make_unique<ClientStream>(grpc::CreateCustomChannel(target, credentials, arguments), method);
}

void ExpectPeers(int count) { many_peers = count > 128; }

int64_t FailedHandshakes() { return failed_handshakes; }

absl::Status CheckCanListen(const Address& address) {
  // gRPC does not say why it failed to bind, and counts binding one of two address families as success.
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  sockaddr_in where = {.sin_family = AF_INET, .sin_port = htons(address.port)};
  if (address.IsLoopback() && inet_pton(AF_INET, NumericHost(address).c_str(), &where.sin_addr) != 1) {
    return absl::OkStatus();
  }
  if (bind(probe.get(), reinterpret_cast<sockaddr*>(&where), sizeof where) == 0) return absl::OkStatus();
  const absl::Status cause = SystemFailure("cannot listen on " + address.Text());
  return BadInput(cause.message(), "; free that port, or put another in the cluster file");
}

absl::StatusOr<std::unique_ptr<StreamServer>> StreamServer::Start(const Address& address, const Credential& credential,
                                                                  const std::map<const char*, Handler>& methods) {
  SetUpGrpc();
  RETURN_IF_ERROR(CheckCanListen(address));
  auto server = std::make_unique<GrpcServer>();
  for (const auto& [method, handler] : methods) server->Add(method, handler);
  const std::string where = absl::StrCat(address.IsLoopback() ? NumericHost(address) : "[::]", ":", address.port);
  if (!server->Listen(where, ServerCredentials(credential))) {
    return BadInput("cannot listen on ", address.Text(), "; that port may be in use");
  }
  return server;
}

}  // namespace halyard

#ifdef _GLIBCXX_TSAN
// The system's gRPC is not instrumented, so ThreadSanitizer sees its system calls but not its locks. Nor does it
// see _Fork, after which it takes a keeper's one thread to race with those of its parent.
extern "C" const char* __tsan_default_suppressions() {
  return "race:libgrpc.so\ncalled_from_lib:libgrpc.so\ncalled_from_lib:libgrpc++.so\ncalled_from_lib:libgpr.so\n"
         "called_from_lib:libssl.so\ncalled_from_lib:libcrypto.so\nrace:BecomeKeeper\n";
}
#endif
