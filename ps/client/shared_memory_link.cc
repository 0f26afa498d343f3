#include "ps/client/memory_link.h"
#include "rpc/local_socket.h"

namespace halyard {
namespace {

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
  Request& request() const { return *end_.gradients->memory().data<Request>(ReplicaSegmentMap::request(end_.shard)); }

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

absl::StatusOr<std::unique_ptr<Link>> LinkBySharedMemory(const LinkEnd& end) {
  proto::LocalRequest request;
  *request.mutable_join() = end.JoinRequest();
  ASSIGN_OR_RETURN(const Descriptor segment, AskLocally(end.sharding.shards(end.shard).host().incarnation(), request,
                                                        &end.gradients->descriptor()));
  auto link = std::make_unique<SharedMemoryLink>(end);
  RETURN_IF_ERROR(link->Map(segment));
  return link;
}

}  // namespace halyard
