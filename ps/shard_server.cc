#include "ps/shard_server.h"

#include "base/console.h"
#include "ps/float_wire.h"

namespace halyard {
namespace {

absl::Status Gone() { return Lost("the shard is gone"); }

absl::Status ServeRequests(Shard& shard, Shard::Seat& seat) {
  const Request& request = seat.request(shard.index());
  Answer& answer = shard.answer(seat.replica());
  for (uint32_t number = 1; request.posted.WaitFor(number, seat.fenced()); ++number) {
    if (request.kind == Request::Kind::kAdmit) {
      ASSIGN_OR_RETURN(answer.batch, shard.Admit(seat, request.end));
    } else if (request.kind == Request::Kind::kLookup) {
      // The one request that can fail for a reason that the user must hear of: a full disk.
      const absl::Status status = shard.Lookup(seat, request.buffer, request.with_keys_ahead != 0).status();
      if (absl::IsUnavailable(status)) return status;
      if (!status.ok()) answer.failure[status.message().copy(answer.failure, sizeof answer.failure - 1)] = '\0';
    } else if (request.kind == Request::Kind::kMeasure) {
      RETURN_IF_ERROR(shard.Measure(seat).status());
    } else {
      RETURN_IF_ERROR(shard.Mark(seat));
      // A sync replica waits for the update itself.
      if (!shard.sharding().async()) continue;
    }
    answer.answered.Set(number);
  }
  return absl::OkStatus();
}

// One replica's stream to one shard.
class StreamSession {
 public:
  StreamSession(Stream& stream, std::shared_ptr<Shard> shard, Shard::Seat& seat)
      : stream_(stream), shard_(std::move(shard)), seat_(seat) {}

  absl::Status Serve(const proto::ShardRequest& request) {
    proto::ShardReply reply;
    switch (request.kind_case()) {
      case proto::ShardRequest::kStage:
        return Stage(request.stage(), request.narrow_end());
      case proto::ShardRequest::kStageParcel:
        return StageParcel(request.stage_parcel());
      case proto::ShardRequest::kLookup: {
        const proto::ShardRequest::Lookup& lookup = request.lookup();
        ASSIGN_OR_RETURN(const std::span<const float> rows,
                         shard_->Lookup(seat_, lookup.buffer(), lookup.with_keys_ahead()));
        reply.set_wants_keys_ahead(shard_->answer(seat_.replica()).wants_keys_ahead);
        if (rows.empty()) return stream_.Send(reply);
        // They stay as they are until this replica's next lookup.
        for (const Range piece : FloatWire::Pieces({0, std::ssize(rows)}, /*narrow_end=*/0)) {
          RETURN_IF_ERROR(wire_.Send(reply, piece, /*narrow_end=*/0, &rows[piece.begin], shard_));
        }
        return absl::OkStatus();
      }
      case proto::ShardRequest::kMark:
        RETURN_IF_ERROR(TakeNotes());
        return shard_->Mark(seat_);
      case proto::ShardRequest::kConfirm:
        RETURN_IF_ERROR(TakeNotes());
        return stream_.Send(reply);
      case proto::ShardRequest::kMeasure: {
        RETURN_IF_ERROR(TakeNotes());
        ASSIGN_OR_RETURN(const std::span<const double> squares, shard_->Measure(seat_));
        return stream_.SendAll(reply, std::as_bytes(squares));
      }
      case proto::ShardRequest::kPull:
        return Pull(request.pull(), request.narrow_end());
      case proto::ShardRequest::kAdmit: {
        ASSIGN_OR_RETURN(const int64_t batch, shard_->Admit(seat_, request.admit()));
        reply.set_batch(batch);
        return stream_.Send(reply);
      }
      default:
        return Failure("received an unknown request");
    }
  }

 private:
  // Only the first request that has a step's final notes carries them.
  absl::Status TakeNotes() {
    return stream_
        .TakePayload(
            {reinterpret_cast<std::byte*>(&seat_.notes()), static_cast<size_t>(NotesBytes(shard_->sharding()))})
        .status();
  }

  absl::Status Stage(const proto::ShardRequest::Stage& stage, int64_t narrow_end) {
    const Range rest = {stage.begin(), shard_->range().end};
    if (stage.buffer() < 0 || stage.buffer() >= seat_.buffers() || !shard_->range().Contains(rest)) {
      return Failure("received a gradient for another shard");
    }
    return wire_.Take(rest, narrow_end, seat_.gradients(stage.buffer()) + rest.begin).status();
  }

  absl::Status StageParcel(const proto::ShardRequest::Stage& stage) {
    if (stage.buffer() < 0 || stage.buffer() >= seat_.buffers() || stage.begin() < 0 ||
        stage.begin() >= seat_.parcel(0).size()) {
      return Failure("received a part of no parcel");
    }
    return stream_.TakePayload(seat_.parcel(stage.buffer()).subspan(stage.begin())).status();
  }

  absl::Status Pull(int64_t step, int64_t narrow_end) {
    RETURN_IF_ERROR(shard_->WaitForStep(seat_, step));
    // The reply still shows that the step is applied.
    if (shard_->range().size() == 0) return stream_.Send(proto::ShardReply());
    for (const Range piece : FloatWire::Pieces(shard_->range(), narrow_end)) {
      if (shard_->sharding().async()) {
        copy_.resize(std::max<size_t>(copy_.size(), piece.size()));
        RETURN_IF_ERROR(shard_->Read(0, piece, copy_.data()));
        RETURN_IF_ERROR(wire_.Send(proto::ShardReply(), piece, narrow_end, copy_.data(), nullptr));
      } else {
        // Sync variables cannot change before this replica's next mark, so they are sent from where they lie.
        const float* values = shard_->segment().memory().data<float>() + (piece.begin - shard_->range().begin);
        RETURN_IF_ERROR(wire_.Send(proto::ShardReply(), piece, narrow_end, values, shard_));
      }
    }
    return absl::OkStatus();
  }

  Stream& stream_;
  const std::shared_ptr<Shard> shard_;
  FloatWire wire_{stream_, StoresFor(shard_->range().bytes())};
  Shard::Seat& seat_;
  std::vector<float> copy_;
};

}  // namespace

ShardServer::Held::~Held() {
  if (shard) shard->Fence();
}

absl::Status ShardServer::Create(const proto::ShardSpec& spec) {
  ASSIGN_OR_RETURN(std::shared_ptr<Shard> shard, Shard::Create(spec));
  const std::lock_guard lock(mutex_);
  Held& held = topologies_[spec.sharding().topology()][spec.index()];
  if (held.shard) return Failure("that shard exists already");
  held.shard = std::move(shard);
  return absl::OkStatus();
}

ShardServer::Held* ShardServer::Lookup(const std::string& topology, int index) {
  const auto shards = topologies_.find(topology);
  return shards != topologies_.end() && shards->second.contains(index) ? &shards->second[index] : nullptr;
}

absl::StatusOr<std::shared_ptr<Shard>> ShardServer::Find(const std::string& topology, int index) {
  const std::lock_guard lock(mutex_);
  const Held* held = Lookup(topology, index);
  if (held == nullptr) return Gone();
  return held->shard;
}

absl::StatusOr<proto::Applied> ShardServer::Fence(const std::string& topology, int index) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, Find(topology, index));
  proto::Applied applied = shard->Fence();
  std::list<std::jthread> ending;
  const std::lock_guard lock(mutex_);
  if (Held* held = Lookup(topology, index)) ending.swap(held->threads);
  return applied;
}

void ShardServer::Close(const std::string& topology) {
  std::unique_lock lock(mutex_);
  const auto dropped = topologies_.extract(topology);
  lock.unlock();
}

absl::StatusOr<Descriptor> ShardServer::ServeSharedMemory(const proto::Join& join, const Descriptor& segment) {
  // Held throughout, so that a fence cannot miss the new thread.
  const std::lock_guard lock(mutex_);
  Held* held = Lookup(join.topology(), join.shard());
  if (held == nullptr) return Gone();
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard::Seat> seat, held->shard->Join(join, &segment));
  held->threads.emplace_back([shard = held->shard, seat] {
    const absl::Status status = ServeRequests(*shard, *seat);
    if (!status.ok() && !seat->fenced()) Warn(absl::StrCat("error: ", status.message()));
  });
  return held->shard->segment().descriptor().Duplicate();
}

absl::Status ShardServer::ServeStream(Stream& stream) {
  proto::ShardRequest request;
  RETURN_IF_ERROR(stream.Receive(request));
  if (request.has_probe()) return stream.Send(proto::ShardReply());
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, Find(request.join().topology(), request.join().shard()));
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard::Seat> seat, shard->Join(request.join(), nullptr));
  RETURN_IF_ERROR(stream.Send(proto::ShardReply()));
  StreamSession session(stream, shard, *seat);
  while (stream.Receive(request).ok()) RETURN_IF_ERROR(session.Serve(request));
  return absl::OkStatus();
}

}  // namespace halyard
