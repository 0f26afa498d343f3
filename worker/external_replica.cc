#include "rpc/outcome.h"
#include "worker/model_program.h"
#include "worker/replica.h"

namespace halyard {
namespace {

// The program is the shards' client, so nothing passes through here within a lease.
class ExternalReplica : public Replica {
 public:
  explicit ExternalReplica(const proto::Command::CreateReplica& spec) : Replica(spec) {}

  std::optional<int> failed_shard() const override {
    return last_reply_.has_unreachable_shard() ? std::optional(last_reply_.unreachable_shard()) : std::nullopt;
  }

  void AmendTimes(proto::Reply& reply) const override {
    if (!last_reply_.phase_seconds().empty()) *reply.mutable_phase_seconds() = last_reply_.phase_seconds();
  }

  void Cancel() override {
    Replica::Cancel();
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (connection_ == 0) return;
    proto::ProgramOrder order;
    order.set_cancel(connection_);
    program_->Send(order);
  }

 private:
  absl::Status Prepare(const LinkContext& links) override {
    ASSIGN_OR_RETURN(program_, ModelProgram::Of(absl::StrCat(links.incarnation, "/", spec_.gpu())));
    proto::ProgramOrder order;
    order.set_greet(true);
    return Await(program_->Send(order));
  }

  absl::Status Compile(const LinkContext& links, const Model&) override {
    // Only a program that is in its loop reads orders, and sending a large one must not keep Cancel waiting.
    RETURN_IF_ERROR(Prepare(links));
    proto::ProgramOrder order;
    *order.mutable_connect() = spec_;
    if (!links.credential.insecure()) order.set_credential_file(links.credential.file);
    {
      const std::lock_guard lock(mutex_);
      RETURN_IF_ERROR(CheckCancelled());
      connection_ = program_->Send(order);
    }
    return Await(connection_);
  }

  absl::StatusOr<Score> TrainSteps(const proto::Command::Train& lease) override {
    proto::ProgramOrder order;
    *order.mutable_train() = lease;
    std::unique_lock lock(mutex_);
    // The program may be serving a later replica by now.
    RETURN_IF_ERROR(CheckCancelled());
    const int64_t id = program_->Send(order);
    lock.unlock();
    RETURN_IF_ERROR(Await(id));
    return Score();
  }

  absl::StatusOr<Score> ScoreExamples(int64_t, Range) override { return Failure("an external model is not evaluated"); }

  absl::Status Await(int64_t id) {
    ASSIGN_OR_RETURN(last_reply_, program_->Await(id, closed_));
    return FromOutcome(last_reply_.outcome());
  }

  std::shared_ptr<ModelProgram> program_;
  proto::Reply last_reply_;
  std::atomic<bool> closed_ = false;
  // Orders that use the connection are sent under it.
  std::mutex mutex_;
  int64_t connection_ = 0;
};

}  // namespace

std::unique_ptr<Replica> Replica::NewExternal(const proto::Command::CreateReplica& spec) {
  return std::make_unique<ExternalReplica>(spec);
}

}  // namespace halyard
