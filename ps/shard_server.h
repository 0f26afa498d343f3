#pragma once

#include <list>
#include <map>

#include "ps/shard.h"
#include "rpc/stream.h"

namespace halyard {

// The shards that one process holds, and their side of each transport. Thread-safe.
class ShardServer {
 public:
  absl::Status Create(const proto::ShardSpec& spec);

  absl::StatusOr<std::shared_ptr<Shard>> Find(const std::string& topology, int index);

  // See Shard::Fence. It also waits for the threads that served the shard through shared memory.
  absl::StatusOr<proto::Applied> Fence(const std::string& topology, int index);

  // Fences and drops a topology's shards.
  void Close(const std::string& topology);

  // Serves a replica through its segment, on a new thread. Returns the shard's segment.
  absl::StatusOr<Descriptor> ServeSharedMemory(const proto::Join& join, const Descriptor& segment);

  // Serves a replica until its stream ends.
  absl::Status ServeStream(Stream& stream);

 private:
  struct Held {
    ~Held();

    std::shared_ptr<Shard> shard;
    std::list<std::jthread> threads;
  };

  // Null if there is none. The caller holds the lock.
  Held* Lookup(const std::string& topology, int index);

  std::mutex mutex_;
  std::map<std::string, std::map<int, Held>> topologies_;
};

}  // namespace halyard
