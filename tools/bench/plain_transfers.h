// What a link's bandwidth is set against: raw TCP, and a gRPC stream of protobuf bytes with default settings.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/status.h"

namespace halyard {

// Receives one client's transfers into `room`, until it leaves.
absl::Status ServePlainTransfers(const std::string& host, std::span<char> room);

class PlainTransfers {
 public:
  // Waits up to a minute for the server.
  static absl::StatusOr<std::unique_ptr<PlainTransfers>> Dial(const std::string& host);

  virtual ~PlainTransfers() = default;

  // Both return once the server has said that it has all.
  virtual absl::Status ByTcp(std::span<const char> bytes) = 0;
  virtual absl::Status ByGrpc(std::span<const char> bytes) = 0;
};

}  // namespace halyard
