// The transports that copy nothing in a sync step: the shard reads the replica's gradients, and the replica the
// shard's variables, where they lie.
#include <cstring>

#include "ps/client/link.h"
#include "rpc/local_socket.h"

namespace halyard {
namespace {

class MemoryLink : public Link {
 public:
  explicit MemoryLink(const LinkEnd& end) : end_(end), map_(end.sharding, end.shard) {}

  absl::Status Map(const Descriptor& shard_segment) {
    ASSIGN_OR_RETURN(shard_memory_, Mapping::View(shard_segment, 0, map_.size()));
    if (end_.sharding.async()) return absl::OkStatus();
    return end_.variables.Overlay(end_.range().begin * sizeof(float), shard_segment, end_.range().bytes());
  }

  void Pull(int64_t step) override { pull_ = step; }

  Found found() const override {
    return {shard_memory_.data<float>(map_.rows(end_.replica)), answer().wants_keys_ahead};
  }

  absl::Status Wait() override {
    if (!pull_) return absl::OkStatus();
    RETURN_IF_ERROR(Await(updates(), *std::exchange(pull_, std::nullopt)));
    // Async variables change at any moment, and both passes of a step must see the same ones.
    if (end_.sharding.async() && end_.range().size() > 0) {
      std::memcpy(end_.variables.data<float>() + end_.range().begin, shard_memory_.data(), end_.range().bytes());
    }
    return absl::OkStatus();
  }

  void Interrupt() override {
    updates().Wake();
    answer().answered.Wake();
  }

 protected:
  const Counter& updates() const { return *shard_memory_.data<Counter>(map_.updates()); }
  const double* squares() const { return shard_memory_.data<double>(map_.squares()); }
  const Answer& answer() const { return *shard_memory_.data<Answer>(map_.answer(end_.replica)); }

  absl::Status Await(const Counter& counter, uint32_t target) const {
    return counter.WaitFor(target, end_.cancelled) ? absl::OkStatus() : Lost("the topology is closed");
  }

  const LinkEnd end_;

 private:
  const ShardSegmentMap map_;
  Mapping shard_memory_;
  std::optional<int64_t> pull_;
};

// Calls the shard, so the update runs on the thread of the replica that marks last.
class InProcessLink : public MemoryLink {
 public:
  InProcessLink(const LinkEnd& end, std::shared_ptr<Shard> shard, std::shared_ptr<Shard::Seat> seat)
      : MemoryLink(end), shard_(std::move(shard)), seat_(std::move(seat)) {}

  void Measure(std::span<double> squares) override {
    const absl::StatusOr<std::span<const double>> measured = shard_->Measure(*seat_);
    status_.Update(measured.status());
    if (measured.ok()) std::ranges::copy(*measured, squares.begin());
  }

  void Lookup(int buffer, bool with_keys_ahead, int64_t) override {
    status_.Update(shard_->Lookup(*seat_, buffer, with_keys_ahead).status());
  }

  void Mark() override { status_.Update(shard_->Mark(*seat_)); }
  absl::Status Wait() override { return status_.ok() ? MemoryLink::Wait() : status_; }
  absl::StatusOr<int64_t> Admit(int64_t end) override { return shard_->Admit(*seat_, end); }

  void Interrupt() override {
    shard_->Leave(*seat_);
    MemoryLink::Interrupt();
  }

 private:
  std::shared_ptr<Shard> shard_;
  std::shared_ptr<Shard::Seat> seat_;
  absl::Status status_;
};

// Posts requests in the replica's segment, where a thread of the shard's process waits for them.
class SharedMemoryLink : public MemoryLink {
 public:
  using MemoryLink::MemoryLink;

  void Measure(std::span<double> squares) override {
    measured_ = squares;
    Post(Request::Kind::kMeasure);
  }

  void Lookup(int buffer, bool with_keys_ahead, int64_t) override {
    request().buffer = buffer;
    request().with_keys_ahead = with_keys_ahead;
    Post(Request::Kind::kLookup);
  }

  void Mark() override { Post(Request::Kind::kMark); }

  absl::Status Wait() override {
    if (std::exchange(awaits_answer_, false)) {
      RETURN_IF_ERROR(Await(answer().answered, posted_));
      if (const absl::string_view failure(answer().failure, strnlen(answer().failure, sizeof(Answer::failure)));
          !failure.empty()) {
        return Failure(end_.sharding.shards(end_.shard).host().name(), ": ", failure);
      }
    }
    const std::span<double> measured = std::exchange(measured_, {});
    std::copy_n(squares(), measured.size(), measured.begin());
    return MemoryLink::Wait();
  }

  absl::StatusOr<int64_t> Admit(int64_t end) override {
    request().end = end;
    Post(Request::Kind::kAdmit);
    RETURN_IF_ERROR(Wait());
    return answer().batch;
  }

 private:
  Request& request() const { return *end_.gradients.memory().data<Request>(ReplicaSegmentMap::request(end_.shard)); }

  void Post(Request::Kind kind) {
    awaits_answer_ = kind != Request::Kind::kMark || end_.sharding.async();
    request().kind = kind;
    request().posted.Set(++posted_);
  }

  bool awaits_answer_ = false;
  uint32_t posted_ = 0;
  std::span<double> measured_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> LinkInProcess(const LinkEnd& end, ShardServer& server) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, server.Find(end.sharding.topology(), end.shard));
  ASSIGN_OR_RETURN(auto seat, shard->Join(end.JoinRequest(), &end.gradients.descriptor()));
  auto link = std::make_unique<InProcessLink>(end, shard, std::move(seat));
  RETURN_IF_ERROR(link->Map(shard->segment().descriptor()));
  return link;
}

absl::StatusOr<std::unique_ptr<Link>> LinkBySharedMemory(const LinkEnd& end) {
  proto::LocalRequest request;
  *request.mutable_join() = end.JoinRequest();
  ASSIGN_OR_RETURN(const Descriptor segment, AskLocally(end.sharding.shards(end.shard).host().incarnation(), request,
                                                        &end.gradients.descriptor()));
  auto link = std::make_unique<SharedMemoryLink>(end);
  RETURN_IF_ERROR(link->Map(segment));
  return link;
}

}  // namespace halyard
