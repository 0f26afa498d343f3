#include "base/task_queue.h"
#include "ps/client/link.h"
#include "rpc/stream.h"

namespace halyard {
namespace {

// Talks on a thread of its own, so gradients travel while the backward pass goes on.
class GrpcLink : public Link {
 public:
  GrpcLink(const LinkEnd& end, std::unique_ptr<Stream> stream) : end_(end), stream_(std::move(stream)) {
    proto::ShardRequest request;
    *request.mutable_join() = end.JoinRequest();
    Post([this, request] { return Ask(request); });
  }

  ~GrpcLink() override { stream_->Cancel(); }

  void Stage(int buffer, Range part) override {
    const float* gradient =
        end_.gradients.memory().data<float>(ReplicaSegmentMap(end_.sharding, end_.replica).buffer(buffer));
    Post([=, this] {
      proto::ShardRequest request;
      request.mutable_stage()->set_buffer(buffer);
      for (const Range piece : part.Pieces(kPayloadBytes / sizeof(float))) {
        request.mutable_stage()->set_begin(piece.begin);
        RETURN_IF_ERROR(Send(request, std::as_bytes(std::span(gradient + piece.begin, piece.size()))));
      }
      return absl::OkStatus();
    });
  }

  void Confirm() override {
    Post([this] {
      proto::ShardRequest request;
      request.set_confirm(true);
      return Ask(request);
    });
  }

  void Mark(int64_t step, int buffers) override {
    Post([=, this] {
      proto::ShardRequest request;
      request.mutable_mark()->set_step(step);
      request.mutable_mark()->set_buffers(buffers);
      return Send(request);
    });
    if (end_.sharding.async()) Confirm();
  }

  void Pull(int64_t step) override {
    Post([=, this] {
      proto::ShardRequest request;
      request.set_pull(step);
      RETURN_IF_ERROR(Send(request));
      auto room =
          std::as_writable_bytes(std::span(end_.variables.data<float>() + end_.range().begin, end_.range().size()));
      while (!room.empty()) {
        RETURN_IF_ERROR(stream_->Receive(reply_));
        ASSIGN_OR_RETURN(const int64_t bytes, stream_->TakePayload(room));
        room = room.subspan(bytes);
      }
      return absl::OkStatus();
    });
  }

  absl::Status Wait() override {
    if (!finished_.WaitFor(posted_, end_.cancelled)) return Lost("the topology is closed");
    const proto::Endpoint& host = end_.sharding.shards(end_.shard).host();
    return status_.ok() ? status_ : In(absl::StrCat(host.name(), " at ", host.address()), status_);
  }

  absl::StatusOr<int64_t> Admit(int64_t end) override {
    Post([=, this] {
      proto::ShardRequest request;
      request.set_admit(end);
      return Ask(request);
    });
    RETURN_IF_ERROR(Wait());
    return reply_.batch();
  }

  void Interrupt() override {
    stream_->Cancel();
    finished_.Wake();
  }

 private:
  void Post(std::function<absl::Status()> exchange) {
    thread_.Post([this, exchange = std::move(exchange), number = ++posted_] {
      if (status_.ok()) status_ = exchange();
      finished_.Set(number);
    });
  }

  absl::Status Send(const proto::ShardRequest& request, std::span<const std::byte> payload = {}) {
    absl::Status sent = stream_->Send(request, payload);
    if (!sent.ok()) RETURN_IF_ERROR(stream_->Receive(reply_));
    return sent;
  }

  absl::Status Ask(const proto::ShardRequest& request) {
    RETURN_IF_ERROR(Send(request));
    return stream_->Receive(reply_);
  }

  const LinkEnd end_;
  const std::unique_ptr<Stream> stream_;
  uint32_t posted_ = 0;
  // The thread's, until `finished_` has caught up with `posted_`.
  absl::Status status_;
  proto::ShardReply reply_;
  Counter finished_;
  TaskQueue thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> LinkByGrpc(const LinkEnd& end, const Credential& credential) {
  ASSIGN_OR_RETURN(const Address address, Address::Parse(end.sharding.shards(end.shard).host().address()));
  return std::make_unique<GrpcLink>(end, Stream::Dial(address, credential, kLinkMethod));
}

}  // namespace halyard
