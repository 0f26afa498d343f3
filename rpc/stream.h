// Two-way gRPC streams under mutual TLS. This is the only code that knows gRPC's interface.
//
// A frame is a protobuf header and a payload of raw bytes. The payload bypasses protobuf: it is copied once as it is
// taken, and once as it is sent unless it is lent. A peer that stops answering pings breaks its streams within ten
// seconds.
#pragma once

#include <google/protobuf/message.h>

#include <functional>
#include <map>
#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "job/cluster.h"
#include "rpc/credential.h"

namespace halyard {

// Roles of different versions refuse each other. Raise it with any change to the messages that they exchange.
inline constexpr int kProtocolVersion = 2;

inline constexpr char kAttachMethod[] = "/halyard.Chief/Attach";
inline constexpr char kDataMethod[] = "/halyard.Chief/Data";
inline constexpr char kAskMethod[] = "/halyard.Chief/Ask";
inline constexpr char kLinkMethod[] = "/halyard.Shard/Link";

// Senders cut what is larger into payloads of this size.
inline constexpr int64_t kPayloadBytes = 4 << 20;

// One thread may send while another receives. A broken stream is kUnavailable, and a peer with another credential
// kUnauthenticated.
class Stream {
 public:
  // A failure to connect shows in the first Receive.
  static std::unique_ptr<Stream> Dial(const Address& address, const Credential& credential, const char* method);

  virtual ~Stream() = default;

  // The payload may change again once this returns. On failure, Receive tells the cause.
  absl::Status Send(const google::protobuf::Message& header, std::span<const std::byte> payload = {});

  // The same, with a payload that `make` writes straight into the frame.
  virtual absl::Status SendMade(const google::protobuf::Message& header, size_t payload_bytes,
                                absl::FunctionRef<void(std::byte*)> make) = 0;

  // The same without a copy, so the payload must not change until the peer has it. gRPC keeps the unsent part of a
  // cancelled write for as long as it likes, and `owner` with it.
  virtual absl::Status Lend(const google::protobuf::Message& header, std::span<const std::byte> payload,
                            std::shared_ptr<const void> owner) = 0;

  virtual absl::Status Receive(google::protobuf::Message& header) = 0;

  // Gives the last frame's payload to `take` where it lies, in runs, and returns its size. Each run but the last is
  // whole cache lines long.
  virtual absl::StatusOr<int64_t> TakeRuns(int64_t most_bytes,
                                           absl::FunctionRef<void(std::span<const std::byte>)> take) = 0;

  // The same, copied to the start of `room`.
  absl::StatusOr<int64_t> TakePayload(std::span<std::byte> room);

  // Any number of bytes, as the payloads of as many frames as they need.
  absl::Status SendAll(const google::protobuf::Message& header, std::span<const std::byte> bytes);
  absl::Status ReceiveAll(google::protobuf::Message& header, std::span<std::byte> room);

  // Ends every call in progress or to come. Any thread may call it.
  virtual void Cancel() = 0;
};

// Serves each stream on a thread of its own. Destroying it cancels them and waits for their handlers. It also
// answers health checks, as rpc/health.h describes.
class StreamServer {
 public:
  using Handler = std::function<absl::Status(Stream&)>;

  // A loopback address is bound as it is, and any other on every interface. A busy port is bad input.
  static absl::StatusOr<std::unique_ptr<StreamServer>> Start(const Address& address, const Credential& credential,
                                                             const std::map<const char*, Handler>& methods);

  virtual ~StreamServer() = default;
  virtual int port() const = 0;
};

// Says how many processes may connect to this one, which decides how it waits for them. Call it before any stream.
void ExpectPeers(int count);

// How many of this process's connections have failed because the two ends' credentials differ.
int64_t FailedHandshakes();

// Bad input, saying why, if a server could not listen there now.
absl::Status CheckCanListen(const Address& address);

}  // namespace halyard
