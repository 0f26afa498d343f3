#include "ps/client/parameter_client.h"

namespace halyard {

absl::StatusOr<std::unique_ptr<Link>> ParameterClient::OpenLink(int shard, const LinkContext& context) {
  const LinkEnd end = {sharding_, shard, replica_, gradients_, variables_, cancelled_};
  const proto::Endpoint& host = sharding_.shards(shard).host();
  if (context.transport == proto::Cluster::grpc) return LinkByGrpc(end, context.credential);
  const bool must_share = context.transport == proto::Cluster::shared_memory;
  if (!must_share && host.incarnation() == context.incarnation) return LinkInProcess(end, *context.shards);
  absl::StatusOr<std::unique_ptr<Link>> link = LinkBySharedMemory(end);
  if (!absl::IsNotFound(link.status())) return In(host.name(), std::move(link));
  if (!must_share) return LinkByGrpc(end, context.credential);
  return Lost("the transport is shared_memory, but ", host.name(), " at ", host.address(),
              " does not run on this host as this user");
}

absl::Status ParameterClient::Connect(const LinkContext& context) {
  const Range whole = {0, sharding_.shards().rbegin()->end()};
  ASSIGN_OR_RETURN(gradients_, Segment::Create(ReplicaSegmentMap(sharding_, replica_).size()));
  ASSIGN_OR_RETURN(variables_, Mapping::Allocate(whole.bytes()));
  staged_from_.assign(buffers(), whole.end);
  for (int shard = 0; shard < sharding_.shards_size(); ++shard) {
    ASSIGN_OR_RETURN(std::unique_ptr<Link> link, OpenLink(shard, context));
    const std::lock_guard lock(links_mutex_);
    if (cancelled_) return Lost("the topology is closed");
    links_.push_back(std::move(link));
  }
  return WaitForAll();
}

float* ParameterClient::gradients(int buffer) const {
  return gradients_.memory().data<float>(ReplicaSegmentMap(sharding_, replica_).buffer(buffer));
}

absl::Status ParameterClient::WaitForAll() {
  for (const auto& link : links_) RETURN_IF_ERROR(link->Wait());
  return cancelled_ ? Lost("the topology is closed") : absl::OkStatus();
}

absl::Status ParameterClient::Pull(int64_t step) {
  if (!sharding_.async() && std::exchange(pulled_step_, step) == step) return absl::OkStatus();
  for (const auto& link : links_) link->Pull(step);
  return WaitForAll();
}

void ParameterClient::Stage(int buffer, int64_t from) {
  // A message costs about as much as sending a block, so smaller parts wait for the next.
  const Range part = {from, staged_from_[buffer]};
  if (part.size() < kBlockFloats && from > 0) return;
  staged_from_[buffer] = from;
  for (size_t shard = 0; shard < links_.size(); ++shard) {
    const Range overlap = part.Overlap(RangeOf(sharding_.shards(shard)));
    if (overlap.size() > 0) links_[shard]->Stage(buffer, overlap);
  }
}

absl::Status ParameterClient::Commit(int64_t step, int buffers) {
  for (int buffer = 0; buffer < buffers; ++buffer) {
    Stage(buffer, 0);
    staged_from_[buffer] = sharding_.shards().rbegin()->end();
  }
  // No shard may apply a gradient that another might never get. A lone shard has it by the time it reads the mark.
  if (links_.size() > 1) {
    for (const auto& link : links_) link->Confirm();
    RETURN_IF_ERROR(WaitForAll());
  }
  for (const auto& link : links_) link->Mark(step, buffers);
  return sharding_.async() ? WaitForAll() : absl::OkStatus();
}

void ParameterClient::Cancel() {
  const std::lock_guard lock(links_mutex_);
  cancelled_ = true;
  for (const auto& link : links_) link->Interrupt();
}

}  // namespace halyard
