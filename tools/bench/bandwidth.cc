// Times a link's pushes and pulls without TLS, beside raw TCP and a plain gRPC stream of protobuf bytes. Each transfer
// goes from one process's buffer to the other's, and ends when the sender knows that all has arrived. network.py runs
// `bandwidth serve HOST` and `bandwidth measure HOST`, where HOST is the server's IPv4 address.
#include "absl/strings/str_format.h"
#include "base/clock.h"
#include "base/console.h"
#include "base/text.h"
#include "host/arguments.h"
#include "ps/client/link.h"
#include "ps/shard_server.h"
#include "tools/bench/plain_transfers.h"

namespace halyard {
namespace {

constexpr int kLinkPort = 2222;
constexpr int64_t kSizes[] = {4 << 10, 64 << 10, 1 << 20, 4 << 20, 64 << 20, 1 << 30};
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

absl::Status Serve(const std::string& host) {
  ShardServer shards;
  for (const int64_t bytes : kSizes) RETURN_IF_ERROR(shards.Create(SpecOf(bytes, host)));
  const auto serve = [&](Stream& stream) { return shards.ServeStream(stream); };
  ASSIGN_OR_RETURN(const auto server, StreamServer::Start({host, kLinkPort}, {}, {{kLinkMethod, serve}}));
  ASSIGN_OR_RETURN(const Mapping room, Mapping::Allocate(kMostBytes));
  return ServePlainTransfers(host, {room.data<char>(), kMostBytes});
}

using Transfer = std::function<absl::Status()>;

// The median of rounds in which each takes its turn, after one that brings in their pages.
absl::StatusOr<std::vector<double>> BytesPerSecond(int64_t bytes, const std::vector<Transfer>& transfers) {
  constexpr int kRounds = 5;
  constexpr double kTurnSeconds = 0.1;
  std::vector<std::vector<double>> rates(transfers.size());
  for (int round = 0; round <= kRounds; ++round) {
    for (size_t i = 0; i < transfers.size(); ++i) {
      const Stopwatch watch;
      int64_t moved = 0;
      for (; watch.Seconds() < kTurnSeconds; moved += bytes) RETURN_IF_ERROR(transfers[i]());
      if (round > 0) rates[i].push_back(moved / watch.Seconds());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& own : rates) {
    std::ranges::sort(own);
    medians.push_back(own[kRounds / 2]);
  }
  return medians;
}

absl::Status Measure(const std::string& host) {
  ASSIGN_OR_RETURN(const std::unique_ptr<PlainTransfers> plain, PlainTransfers::Dial(host));
  Say("| GB/s for | Raw TCP | Plain gRPC | Push | Pull |\n|---|---|---|---|---|");
  for (const int64_t bytes : kSizes) {
    const proto::ShardSpec spec = SpecOf(bytes, host);
    const auto gradients = std::make_shared<Segment>();
    ASSIGN_OR_RETURN(*gradients, Segment::Create(ReplicaSegmentMap(spec.sharding(), 0).size()));
    ASSIGN_OR_RETURN(Mapping variables, Mapping::Allocate(Range{0, FlatFloats(spec.sharding())}.bytes()));
    const std::atomic<bool> cancelled = false;
    const LinkEnd end = {spec.sharding(), 0, 0, gradients, variables, cancelled};
    ASSIGN_OR_RETURN(const std::unique_ptr<Link> link, LinkByGrpc(end, {}));
    const std::span sent(reinterpret_cast<const char*>(end.buffer(0)), bytes);
    const Transfer push = [&] {
      link->Stage(0, end.range());
      link->Confirm();
      return link->Wait();
    };
    const Transfer pull = [&] {
      link->Pull(0, /*narrow_end=*/0);
      return link->Wait();
    };
    ASSIGN_OR_RETURN(
        const std::vector<double> rates,
        BytesPerSecond(bytes, {[&] { return plain->ByTcp(sent); }, [&] { return plain->ByGrpc(sent); }, push, pull}));
    Say(absl::StrFormat("| %s | %.2f | %.2f | %.2f (%.2f×) | %.2f (%.2f×) |", ByteSize(bytes), rates[0] / 1e9,
                        rates[1] / 1e9, rates[2] / 1e9, rates[2] / rates[1], rates[3] / 1e9, rates[3] / rates[1]));
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace halyard

int main(int argc, char** argv) {
  const halyard::Words words(argv + 1, argv + argc);
  if (words.size() != 2) return halyard::Conclude(halyard::BadInput("usage: bandwidth serve|measure HOST"));
  return halyard::Conclude(words[0] == "serve" ? halyard::Serve(words[1]) : halyard::Measure(words[1]));
}
