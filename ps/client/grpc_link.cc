#include "base/task_queue.h"
#include "ps/client/link.h"
#include "ps/float_wire.h"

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
    const auto send = [=, this] {
      const int64_t narrow_end = end_.sharding.narrow_end();
      proto::ShardRequest request;
      request.set_narrow_end(narrow_end);
      request.mutable_stage()->set_buffer(buffer);
      for (const Range piece : FloatWire::Pieces(part, narrow_end)) {
        request.mutable_stage()->set_begin(piece.begin);
        RETURN_IF_ERROR(
            WithCause(wire_.Send(request, piece, narrow_end, end_.buffer(buffer) + piece.begin, end_.gradients)));
      }
      return absl::OkStatus();
    };
    part.size() > kBlockFloats ? Post(send) : Start(send);
  }

  void StageParcel(int buffer, Range bytes) override {
    const std::byte* parcel =
        end_.gradients->memory().data(ReplicaSegmentMap(end_.sharding, end_.replica).parcel(end_.shard, buffer));
    Start([=, this] {
      proto::ShardRequest request;
      request.mutable_stage_parcel()->set_buffer(buffer);
      for (const Range piece : bytes.Pieces(kPayloadBytes)) {
        request.mutable_stage_parcel()->set_begin(piece.begin);
        RETURN_IF_ERROR(WithCause(stream_->Lend(request, Bytes(parcel + piece.begin, piece.size()), end_.gradients)));
      }
      return absl::OkStatus();
    });
  }

  void Lookup(int buffer, bool with_keys_ahead, int64_t floats) override {
    Start([=, this] {
      proto::ShardRequest request;
      request.mutable_lookup()->set_buffer(buffer);
      request.mutable_lookup()->set_with_keys_ahead(with_keys_ahead);
      rows_.resize(std::max<size_t>(rows_.size(), floats));
      RETURN_IF_ERROR(Send(request));
      return floats == 0 ? stream_->Receive(reply_)
                         : stream_->ReceiveAll(reply_, std::as_writable_bytes(std::span(rows_).first(floats)));
    });
  }

  Found found() const override { return {rows_.data(), reply_.wants_keys_ahead()}; }

  void Confirm() override {
    confirmed_ = true;
    PostConfirm(NotesAsBytes());
  }

  void Measure(std::span<double> squares) override {
    Start([=, this] {
      proto::ShardRequest request;
      request.set_measure(true);
      RETURN_IF_ERROR(Send(request, NotesAsBytes()));
      return stream_->ReceiveAll(reply_, std::as_writable_bytes(squares));
    });
  }

  void Mark() override {
    // Once confirmed, the notes may be in use on the shard, and must not be written again.
    Start([this, notes = std::exchange(confirmed_, false) ? Bytes() : NotesAsBytes()] {
      proto::ShardRequest request;
      request.set_mark(true);
      return Send(request, notes);
    });
    if (end_.sharding.async()) PostConfirm({});
  }

  void Pull(int64_t step, int64_t narrow_end) override {
    Start([=, this]() -> absl::Status {
      proto::ShardRequest request;
      request.set_pull(step);
      request.set_narrow_end(narrow_end);
      RETURN_IF_ERROR(Ask(request));
      for (Range rest = end_.range(); rest.size() > 0;) {
        ASSIGN_OR_RETURN(const int64_t count, wire_.Take(rest, narrow_end, end_.variables.data<float>() + rest.begin));
        rest.begin += count;
        if (rest.size() > 0) RETURN_IF_ERROR(stream_->Receive(reply_));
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
    Start([=, this] {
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
  using Bytes = std::span<const std::byte>;

  Bytes NotesAsBytes() const {
    return {reinterpret_cast<const std::byte*>(&end_.notes()), static_cast<size_t>(NotesBytes(end_.sharding))};
  }

  void PostConfirm(Bytes notes) {
    Start([=, this] {
      proto::ShardRequest request;
      request.set_confirm(true);
      return Ask(request, notes);
    });
  }

  void Post(std::function<absl::Status()> exchange) {
    thread_.Post([this, exchange = std::move(exchange), number = ++posted_] {
      if (status_.ok()) status_ = exchange();
      finished_.Set(number);
    });
  }

  // For an exchange that the caller has no work to do beside. Handing it over would cost two wake-ups, so the caller
  // runs the last shard's itself, once the others are under way.
  void Start(std::function<absl::Status()> exchange) {
    if (end_.shard + 1 < end_.sharding.shards_size() || finished_.Get() != posted_) {
      Post(std::move(exchange));
    } else if (status_.ok()) {
      status_ = exchange();
    }
  }

  absl::Status WithCause(absl::Status sent) {
    if (!sent.ok()) RETURN_IF_ERROR(stream_->Receive(reply_));
    return sent;
  }

  absl::Status Send(const proto::ShardRequest& request, Bytes payload = {}) {
    return WithCause(stream_->Send(request, payload));
  }

  absl::Status Ask(const proto::ShardRequest& request, Bytes payload = {}) {
    RETURN_IF_ERROR(Send(request, payload));
    return stream_->Receive(reply_);
  }

  const LinkEnd end_;
  const std::unique_ptr<Stream> stream_;
  uint32_t posted_ = 0;
  bool confirmed_ = false;
  // The thread's, until `finished_` has caught up with `posted_`.
  absl::Status status_;
  FloatWire wire_{*stream_, end_.pull_stores()};
  proto::ShardReply reply_;
  std::vector<float> rows_;
  Counter finished_;
  TaskQueue thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> LinkByGrpc(const LinkEnd& end, const Credential& credential) {
  ASSIGN_OR_RETURN(const Address address, Address::Parse(end.sharding.shards(end.shard).host().address()));
  return std::make_unique<GrpcLink>(end, Stream::Dial(address, credential, kLinkMethod));
}

absl::Status Probe(const proto::Endpoint& host, const Credential& credential) {
  ASSIGN_OR_RETURN(const Address address, Address::Parse(host.address()));
  const std::unique_ptr<Stream> stream = Stream::Dial(address, credential, kLinkMethod);
  proto::ShardRequest request;
  request.set_probe(true);
  stream->Send(request).IgnoreError();
  proto::ShardReply reply;
  return In(absl::StrCat(host.name(), " at ", host.address()), stream->Receive(reply));
}

}  // namespace halyard
