#include "ps/shard_server.h"

#include "base/console.h"

namespace halyard {
namespace {

absl::Status ServeRequests(Shard& shard, int replica, const Request& request) {
  Answer& answer =
      *shard.segment().memory().data<Answer>(ShardSegmentMap(shard.sharding(), shard.index()).answer(replica));
  for (uint32_t number = 1; request.posted.WaitFor(number, shard.closed()); ++number) {
    if (request.kind == Request::Kind::kMark) {
      RETURN_IF_ERROR(shard.Mark(replica, request.step, request.buffers));
    } else {
      ASSIGN_OR_RETURN(answer.batch, shard.Admit(replica, request.step));
    }
    // A sync replica waits for the update itself.
    if (shard.sharding().async()) answer.answered.Set(number);
  }
  return absl::OkStatus();
}

// One replica's stream to one shard.
class StreamSession {
 public:
  StreamSession(Stream& stream, Shard& shard, int replica, const Mapping& staging)
      : stream_(stream), shard_(shard), replica_(replica), staging_(staging) {}

  absl::Status Serve(const proto::ShardRequest& request) {
    proto::ShardReply reply;
    switch (request.kind_case()) {
      case proto::ShardRequest::kStage:
        return Stage(request.stage());
      case proto::ShardRequest::kMark:
        return shard_.Mark(replica_, request.mark().step(), request.mark().buffers());
      case proto::ShardRequest::kPull:
        return Pull(request.pull());
      case proto::ShardRequest::kAdmit: {
        ASSIGN_OR_RETURN(const int64_t batch, shard_.Admit(replica_, request.admit()));
        reply.set_batch(batch);
        return stream_.Send(reply);
      }
      case proto::ShardRequest::kConfirm:
        return stream_.Send(reply);
      default:
        return Failure("received an unknown request");
    }
  }

 private:
  absl::Status Stage(const proto::ShardRequest::Stage& stage) {
    const Range rest = {stage.begin(), shard_.range().end};
    if (stage.buffer() < 0 || stage.buffer() >= BuffersOf(shard_.sharding(), replica_) ||
        !shard_.range().Contains(rest)) {
      return Failure("received a gradient for another shard");
    }
    float* buffer = staging_.data<float>(ReplicaSegmentMap(shard_.sharding(), replica_).buffer(stage.buffer()));
    return stream_.TakePayload(std::as_writable_bytes(std::span(buffer + rest.begin, rest.size()))).status();
  }

  absl::Status Pull(int64_t step) {
    RETURN_IF_ERROR(shard_.WaitForStep(step));
    for (const Range piece : shard_.range().Pieces(kPayloadBytes / sizeof(float))) {
      // Sync variables cannot change before this replica's next mark, so they are sent from where they lie.
      std::span values(shard_.segment().memory().data<float>() + (piece.begin - shard_.range().begin), piece.size());
      if (shard_.sharding().async()) {
        copy_.resize(piece.size());
        RETURN_IF_ERROR(shard_.Read(0, piece, copy_.data()));
        values = copy_;
      }
      RETURN_IF_ERROR(stream_.Send(proto::ShardReply(), std::as_bytes(values)));
    }
    return absl::OkStatus();
  }

  Stream& stream_;
  Shard& shard_;
  int replica_;
  const Mapping& staging_;
  std::vector<float> copy_;
};

}  // namespace

ShardServer::Held::~Held() {
  for (const auto& [index, shard] : shards) shard->Close();
  for (const Counter* counter : awaited) counter->Wake();
}

absl::Status ShardServer::Create(const proto::ShardSpec& spec) {
  ASSIGN_OR_RETURN(std::shared_ptr<Shard> shard, Shard::Create(spec));
  const std::lock_guard lock(mutex_);
  topologies_[spec.sharding().topology()].shards[spec.index()] = std::move(shard);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Shard>> ShardServer::Find(const std::string& topology, int index) {
  const std::lock_guard lock(mutex_);
  const auto held = topologies_.find(topology);
  if (held == topologies_.end() || !held->second.shards.contains(index)) return Lost("the shard is gone");
  return held->second.shards[index];
}

void ShardServer::Close(const std::string& topology) {
  std::unique_lock lock(mutex_);
  const auto dropped = topologies_.extract(topology);
  lock.unlock();
}

absl::StatusOr<Descriptor> ShardServer::ServeSharedMemory(const proto::Join& join, const Descriptor& segment) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, Find(join.topology(), join.shard()));
  ASSIGN_OR_RETURN(const Mapping* staging, shard->Join(join.replica(), &segment));
  const Request* request = staging->data<Request>(ReplicaSegmentMap::request(shard->index()));
  const std::lock_guard lock(mutex_);
  const auto held = topologies_.find(join.topology());
  if (held == topologies_.end()) return Lost("the shard is gone");
  held->second.awaited.push_back(&request->posted);
  held->second.threads.emplace_back([shard, request, replica = join.replica()] {
    const absl::Status status = ServeRequests(*shard, replica, *request);
    if (!status.ok() && !shard->closed()) Warn(absl::StrCat("error: ", status.message()));
  });
  return shard->segment().descriptor().Duplicate();
}

absl::Status ShardServer::ServeStream(Stream& stream) {
  proto::ShardRequest request;
  RETURN_IF_ERROR(stream.Receive(request));
  const proto::Join join = request.join();
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, Find(join.topology(), join.shard()));
  ASSIGN_OR_RETURN(const Mapping* staging, shard->Join(join.replica(), nullptr));
  RETURN_IF_ERROR(stream.Send(proto::ShardReply()));
  StreamSession session(stream, *shard, join.replica(), *staging);
  while (stream.Receive(request).ok()) RETURN_IF_ERROR(session.Serve(request));
  return absl::OkStatus();
}

}  // namespace halyard
