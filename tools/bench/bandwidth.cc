// The two ends of bandwidth.py's transfers, without TLS. Each goes from one process's buffer to the other's, and ends
// when the client knows that all has arrived. A client reads lines of a transfer's name and bytes, and answers each
// with bytes a second. HOST is the server's IPv4 address.
#include <iostream>

#include "absl/strings/numbers.h"
#include "base/clock.h"
#include "base/console.h"
#include "host/arguments.h"
#include "ps/client/link.h"
#include "ps/shard_server.h"
#include "tools/bench/plain_transfers.h"

namespace halyard {
namespace {

constexpr int kLinkPort = 2222;
constexpr int64_t kMostBytes = 1 << 30;

// A topology of one shard, named for its size.
proto::ShardSpec SpecOf(int64_t bytes, const std::string& host) {
  proto::ShardSpec spec;
  spec.add_variables()->add_shape(bytes / sizeof(float));
  spec.set_threads(1);
  proto::Sharding& sharding = *spec.mutable_sharding();
  sharding.set_topology(absl::StrCat(bytes));
  sharding.set_replicas(1);
  sharding.set_slots(1);
  sharding.set_sums(1);
  proto::Sharding::Shard& shard = *sharding.add_shards();
  shard.set_end(Layout(spec.variables()).size());
  shard.mutable_host()->set_address(Address{host, kLinkPort}.Text());
  return spec;
}

absl::Status ServeLinks(const std::string& host, const Words& sizes) {
  ShardServer shards;
  for (const std::string& size : sizes) {
    int64_t bytes = 0;
    if (!absl::SimpleAtoi(size, &bytes)) return BadInput(size, " is no number");
    RETURN_IF_ERROR(shards.Create(SpecOf(bytes, host)));
  }
  const auto serve = [&](Stream& stream) { return shards.ServeStream(stream); };
  ASSIGN_OR_RETURN(const auto server, StreamServer::Start({host, kLinkPort}, {}, {{kLinkMethod, serve}}));
  while (true) SleepSeconds(60);
}

absl::Status SayRate(int64_t bytes, absl::FunctionRef<absl::Status()> transfer) {
  constexpr double kTurnSeconds = 0.1;
  const Stopwatch watch;
  int64_t moved = 0;
  for (; watch.Seconds() < kTurnSeconds; moved += bytes) RETURN_IF_ERROR(transfer());
  Say(absl::StrCat(moved / watch.Seconds()));
  return absl::OkStatus();
}

struct Turn {
  std::string transfer;
  int64_t bytes = 0;

  bool ReadNext() { return static_cast<bool>(std::cin >> transfer >> bytes); }
};

// Takes the turns of one size, and leaves the first of another in `turn`. Returns whether there is one.
absl::StatusOr<bool> TimeOneLink(const std::string& host, Turn& turn) {
  const int64_t bytes = turn.bytes;
  const proto::ShardSpec spec = SpecOf(bytes, host);
  const auto gradients = std::make_shared<Segment>();
  ASSIGN_OR_RETURN(*gradients, Segment::Create(ReplicaSegmentMap(spec.sharding(), 0).size()));
  ASSIGN_OR_RETURN(Mapping variables, Mapping::Allocate(Range{0, FlatFloats(spec.sharding())}.bytes()));
  const std::atomic<bool> cancelled = false;
  const LinkEnd end = {spec.sharding(), 0, 0, gradients, variables, cancelled};
  ASSIGN_OR_RETURN(const std::unique_ptr<Link> link, LinkByGrpc(end, {}));
  const auto transfer = [&] {
    if (turn.transfer == "push") {
      link->Stage(0, end.range());
      link->Confirm();
    } else {
      link->Pull(0, /*narrow_end=*/0);
    }
    return link->Wait();
  };
  while (turn.bytes == bytes) {
    RETURN_IF_ERROR(SayRate(bytes, transfer));
    if (!turn.ReadNext()) return false;
  }
  return true;
}

absl::Status TimeLinks(const std::string& host) {
  proto::Endpoint server;
  server.set_address(Address{host, kLinkPort}.Text());
  for (const Stopwatch waited; !Probe(server, {}).ok() && waited.Seconds() < 60;) SleepSeconds(0.1);
  Turn turn;
  for (bool more = turn.ReadNext(); more;) {
    ASSIGN_OR_RETURN(more, TimeOneLink(host, turn));
  }
  return absl::OkStatus();
}

absl::Status TimePlainTransfers(const std::string& host) {
  ASSIGN_OR_RETURN(const std::unique_ptr<PlainTransfers> plain, PlainTransfers::Dial(host));
  // The kind of memory that a link pushes from.
  ASSIGN_OR_RETURN(const Segment source, Segment::Create(kMostBytes));
  for (Turn turn; turn.ReadNext();) {
    const std::span sent(source.memory().data<const char>(), std::min(turn.bytes, kMostBytes));
    RETURN_IF_ERROR(
        SayRate(sent.size(), [&] { return turn.transfer == "tcp" ? plain->ByTcp(sent) : plain->ByGrpc(sent); }));
  }
  return absl::OkStatus();
}

absl::Status Run(const Words& words) {
  const std::string mode = words.size() < 2 ? "" : words[0];
  if (mode == "serve-link") return ServeLinks(words[1], Words(words.begin() + 2, words.end()));
  if (mode == "time-link") return TimeLinks(words[1]);
  if (mode == "time-plain") return TimePlainTransfers(words[1]);
  if (mode != "serve-plain") return BadInput("usage: bandwidth {serve,time}-{link,plain} HOST [BYTES ...]");
  ASSIGN_OR_RETURN(const Mapping room, Mapping::Allocate(kMostBytes));
  return ServePlainTransfers(words[1], {room.data<char>(), kMostBytes});
}

}  // namespace
}  // namespace halyard

int main(int argc, char** argv) { return halyard::Conclude(halyard::Run({argv + 1, argv + argc})); }
