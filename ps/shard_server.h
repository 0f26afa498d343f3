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

  // Closes and drops a topology's shards, and waits for the threads that served them through shared memory.
  void Close(const std::string& topology);

  // Serves a replica through its segment, on a new thread. Returns the shard's segment.
  absl::StatusOr<Descriptor> ServeSharedMemory(const proto::Join& join, const Descriptor& segment);

  // Serves a replica until its stream ends.
  absl::Status ServeStream(Stream& stream);

 private:
  struct Held {
    ~Held();

    std::map<int, std::shared_ptr<Shard>> shards;
    std::vector<const Counter*> awaited;
    std::list<std::jthread> threads;
  };

  std::mutex mutex_;
  std::map<std::string, Held> topologies_;
};

}  // namespace halyard
