#include "ps/client/in_process_link.h"

#include "ps/client/memory_link.h"

namespace halyard {
namespace {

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

}  // namespace

absl::StatusOr<std::unique_ptr<Link>> LinkInProcess(const LinkEnd& end, ShardServer& server) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Shard> shard, server.Find(end.sharding.topology(), end.shard));
  ASSIGN_OR_RETURN(auto seat, shard->Join(end.JoinRequest(), &end.gradients->descriptor()));
  auto link = std::make_unique<InProcessLink>(end, shard, std::move(seat));
  RETURN_IF_ERROR(link->Map(shard->segment().descriptor()));
  return link;
}

}  // namespace halyard
