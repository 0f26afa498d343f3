#include "ps/shard.h"

#include <cstring>

#include "optim/initializer.h"
#include "optim/optimizer.h"

namespace halyard {
namespace {

absl::Status Closed() { return Lost("the topology is closed"); }

// Planes are staggered, so that the same position in each does not fall into the same cache set.
int64_t StateOffset(Range range, int plane) {
  return (plane - 1) * RoundUp<int64_t>(range.bytes(), 4096) + plane * 1024;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Shard>> Shard::Create(const proto::ShardSpec& spec) {
  const Range range = RangeOf(spec.sharding().shards(spec.index()));
  ASSIGN_OR_RETURN(Segment segment, Segment::Create(ShardSegmentMap(spec.sharding(), spec.index()).size()));
  ASSIGN_OR_RETURN(Mapping state, Mapping::Allocate(StateOffset(range, PlaneNames(spec.optimizer()).size())));
  if (spec.step() == 0) Initialize(Layout(spec.variables()), spec.seed(), range, segment.memory().data<float>());
  return std::make_shared<Shard>(spec, std::move(segment), std::move(state));
}

Shard::Shard(const proto::ShardSpec& spec, Segment segment, Mapping state)
    : spec_(spec),
      segment_(std::move(segment)),
      state_(std::move(state)),
      trained_size_(Layout(spec.variables()).trained_size() - range().begin),
      replicas_(sharding().replicas()),
      step_(spec.step()),
      slot_gradients_(sharding().slots()),
      team_(spec.threads()),
      admission_(spec.step(), spec.max_staleness()) {
  planes_[0] = segment_.memory().data<float>();
  for (size_t plane = 1; plane < PlaneNames(spec.optimizer()).size(); ++plane) {
    planes_[plane] = state_.data<float>(StateOffset(range(), plane));
  }
  updates().Set(step_);
}

Counter& Shard::updates() const {
  return *segment_.memory().data<Counter>(ShardSegmentMap(sharding(), index()).updates());
}

absl::StatusOr<const Mapping*> Shard::Join(int replica, const Descriptor* segment) {
  const std::lock_guard lock(mutex_);
  if (replica < 0 || replica >= replicas_.size() || replicas_[replica].joined) {
    return Failure("replica ", replica, " cannot join this shard");
  }
  // Pages that belong to other shards are never touched, so they take no memory.
  const int64_t bytes = ReplicaSegmentMap(sharding(), replica).size();
  ASSIGN_OR_RETURN(replicas_[replica].staging, segment ? Mapping::View(*segment, 0, bytes) : Mapping::Allocate(bytes));
  replicas_[replica].joined = true;
  return &replicas_[replica].staging;
}

const float* Shard::Staged(int replica, int buffer) const {
  return replicas_[replica].staging.data<float>(ReplicaSegmentMap(sharding(), replica).buffer(buffer)) + range().begin;
}

absl::Status Shard::Mark(int replica, int64_t step, int buffers) {
  const std::lock_guard lock(mutex_);
  if (closed_) return Closed();
  if (sharding().async()) {
    ApplyUpdate({{Staged(replica, 0)}});
    return absl::OkStatus();
  }
  if (step != step_ || std::exchange(replicas_[replica].marked_step, step) == step) {
    return Failure("replica ", replica, " marked step ", step, " out of turn");
  }
  for (int buffer = 0; buffer < BuffersOf(sharding(), replica); ++buffer) {
    slot_gradients_[replica + buffer * replicas_.size()] = buffer < buffers ? Staged(replica, buffer) : nullptr;
  }
  if (++marks_ < replicas_.size()) return absl::OkStatus();
  marks_ = 0;
  // A short batch leaves the last slots empty.
  const std::span filled(slot_gradients_.begin(), std::ranges::find(slot_gradients_, nullptr));
  if (filled.empty()) return Failure("step ", step, " has no gradient");
  ApplyUpdate(filled);
  return absl::OkStatus();
}

void Shard::ApplyUpdate(std::span<const float* const> gradients) {
  const UpdateRule rule = RuleForStep(spec_.optimizer(), step_);
  const int64_t size = range().size();
  team_.ForEach(DivideUp(size, kBlockFloats), [&](int64_t block) {
    const int64_t begin = block * kBlockFloats;
    const int64_t end = std::min(begin + kBlockFloats, size);
    const int64_t border = std::clamp(trained_size_, begin, end);
    Update(rule, gradients, planes_, begin, border);
    if (border < end) Update(kSubtract, gradients, planes_, border, end);
  });
  updates().Set(++step_);
}

absl::Status Shard::WaitForStep(int64_t step) const {
  return updates().WaitFor(step, closed_) ? absl::OkStatus() : Closed();
}

absl::StatusOr<int64_t> Shard::Admit(int replica, int64_t end) {
  std::unique_lock lock(admission_mutex_);
  int64_t& batch = replicas_[replica].batch;
  admission_.Finish(batch);
  room_.notify_all();
  room_.wait(lock, [&] { return closed_ || admission_.next() >= end || admission_.HasRoom(); });
  if (closed_) return Closed();
  return batch = admission_.next() < end ? admission_.Admit() : kNoBatch;
}

absl::StatusOr<float*> Shard::Locate(int plane, Range part) const {
  if (plane < 0 || plane >= planes_.size() || planes_[plane] == nullptr || !range().Contains(part)) {
    return Failure("this shard does not hold that state");
  }
  return planes_[plane] + (part.begin - range().begin);
}

absl::Status Shard::Read(int plane, Range part, void* values) {
  ASSIGN_OR_RETURN(const float* held, Locate(plane, part));
  const std::lock_guard lock(mutex_);
  std::memcpy(values, held, part.bytes());
  return absl::OkStatus();
}

absl::Status Shard::Write(int plane, Range part, const void* values) {
  ASSIGN_OR_RETURN(float* held, Locate(plane, part));
  const std::lock_guard lock(mutex_);
  std::memcpy(held, values, part.bytes());
  return absl::OkStatus();
}

void Shard::Close() {
  const std::lock_guard lock(admission_mutex_);
  closed_ = true;
  room_.notify_all();
  updates().Wake();
}

}  // namespace halyard
