#include "python/client/session.h"

#include <unistd.h>

#include <cmath>

#include "base/heap.h"
#include "base/random.h"
#include "nn/external_model.h"
#include "optim/optimizer.h"
#include "rpc/outcome.h"
#include "worker/lease.h"

namespace halyard {

Session::Session(Descriptor line) : line_(std::move(line)), listener_([this] { Listen(); }) {
  // The program frees all of a step's activations, and asks for them again.
  KeepFreedMemory(INT_MAX);
}

void Session::Listen() {
  for (proto::ProgramOrder order; line_.Receive(order);) {
    const std::lock_guard lock(mutex_);
    if (order.has_cancel()) {
      cancelled_up_to_ = std::max(cancelled_up_to_, order.cancel());
      if (client_ && connection_ <= cancelled_up_to_) client_->Cancel();
    } else {
      orders_.push_back(order);
      ordered_.notify_one();
    }
  }
  _exit(0);
}

proto::ProgramOrder Session::TakeOrder() {
  std::unique_lock lock(mutex_);
  ordered_.wait(lock, [&] { return !orders_.empty(); });
  proto::ProgramOrder order = std::move(orders_.front());
  orders_.pop_front();
  return order;
}

absl::Status Session::Connect(const proto::ProgramOrder& order) {
  spec_ = order.connect();
  const proto::Job& job = spec_.job();
  {
    const std::lock_guard lock(mutex_);
    connection_ = order.id();
    client_ = std::make_unique<ParameterClient>(spec_.sharding(), spec_.index());
    if (connection_ <= cancelled_up_to_) client_->Cancel();
  }
  layout_ = LayoutOf(job.model().external());
  const int64_t examples = spec_.data().train().examples();
  schedule_.emplace(examples, job.training().batch_size(), job.training().seed());
  order_.emplace(examples, /*example_bytes=*/1,
                 ExampleOrder::Options{job.data().shuffle(), job.training().seed(), INT32_MAX});
  LinkContext links = {.transport = spec_.transport()};
  if (order.has_credential_file()) {
    ASSIGN_OR_RETURN(links.credential, ReadCredentialFile(order.credential_file()));
  }
  rows_.emplace(*client_, layout_);
  return client_->Connect(links, layout_, job.optimizer());
}

void Session::Answer(int64_t id, const absl::Status& status) {
  proto::Reply reply;
  reply.set_id(id);
  *reply.mutable_outcome() = ToOutcome(status);
  if (const std::optional<int> shard = client_ ? client_->failed_shard() : std::nullopt; shard && !status.ok()) {
    reply.set_unreachable_shard(*shard);
  }
  if (clock_) {
    for (const double seconds : clock_->Stop()) reply.add_phase_seconds(seconds);
  }
  clock_.reset();
  line_.Send(reply);
}

SlotOfWork Session::Next() {
  while (true) {
    if (walk_) {
      const absl::StatusOr<bool> more = lease_status_.ok() ? walk_->Next() : lease_status_;
      if (more.value_or(false)) return Describe();
      walk_.reset();
      Answer(lease_id_, more.status());
    }
    const proto::ProgramOrder order = TakeOrder();
    if (order.has_train()) {
      lease_id_ = order.id();
      lease_status_ = absl::OkStatus();
      walk_.emplace(*client_, *schedule_, order.train());
      clock_.emplace("", 0, "train");
    } else {
      Answer(order.id(), order.has_connect() ? Connect(order) : absl::OkStatus());
    }
  }
}

SlotOfWork Session::Describe() {
  const Stretch part = walk_->part();
  examples_.resize(part.count);
  order_->Rows(part, examples_.data());
  rows_->Begin(walk_->buffer());
  EnterPhase(Phase::kCompute);
  return {.connection = connection_,
          .variables = client_->variables(),
          .gradients = client_->gradients(walk_->buffer()),
          .examples = examples_.data(),
          .count = part.count,
          .step = walk_->step(),
          .epoch = part.epoch,
          .share = static_cast<double>(part.count) / schedule_->BatchAt(walk_->step()).count,
          .seed = RandomBits(schedule_->DropoutKey(part.epoch), part.first),
          .threads = spec_.job().topology().threads_per_replica()};
}

int Session::VariableNamed(absl::string_view name) const {
  const Variables& variables = layout_.variables();
  const auto found = std::ranges::find(variables, name, &proto::Variable::name);
  return found == variables.end() ? -1 : found - variables.begin();
}

const char* Session::Setting(const std::string& name) const {
  const auto& settings = spec_.job().model().external().settings();
  return settings.contains(name) ? settings.at(name).c_str() : "";
}

void Session::Lookup(int variable, std::span<const int64_t> ids, float* rows) {
  if (lease_status_.ok()) lease_status_ = rows_->Lookup(layout_.TableNumberOf(variable), ids, rows);
  if (!lease_status_.ok()) std::fill_n(rows, ids.size() * layout_.variables()[variable].shape(0), 0);
}

void Session::AddRowGradients(int variable, std::span<const int64_t> ids, const float* gradients) {
  rows_->AddGradients(layout_.TableNumberOf(variable), ids, gradients);
}

void Session::Finish(double mean_loss, const TorchGroup* groups, const int32_t* group_of) {
  const int64_t step = walk_->step(), count = examples_.size();
  if (!std::isfinite(mean_loss)) lease_status_.Update(LossDiverged("the loss", step + 1));
  if (lease_status_.ok()) lease_status_ = rows_->Stage(static_cast<double>(count) / schedule_->BatchAt(step).count);
  if (!lease_status_.ok()) return;
  walk_->score().Add({static_cast<double>(count), static_cast<float>(mean_loss * count)});
  const int planes = PlaneNames(spec_.job().optimizer()).size();
  for (UpdateRule& rule : client_->rules()) {
    if (const int group = *group_of++; group >= 0) rule = RuleForStep(groups[group], step);
    if (StatePlanesOf(rule.kind) < planes) continue;
    lease_status_ =
        BadInput("in step ", step + 1, " the optimizer needs state that it did not start with, such as a momentum");
  }
}

void Session::SayLastWord(absl::string_view message) {
  proto::Reply reply;
  *reply.mutable_outcome() = ToOutcome(Failure(message));
  line_.Send(reply);
}

}  // namespace halyard
