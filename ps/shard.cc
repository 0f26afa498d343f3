#include "ps/shard.h"

#include <cstring>

#include "optim/initializer.h"
#include "optim/optimizer.h"
#include "ps/spec_check.h"

namespace halyard {
namespace {

absl::Status Fenced() { return Lost("this generation of replicas has ended"); }

// Planes are staggered, so that the same position in each does not fall into the same cache set.
int64_t StateOffset(Range range, int plane) {
  return (plane - 1) * RoundUp<int64_t>(range.bytes(), 4096) + plane * 1024;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Shard>> Shard::Create(const proto::ShardSpec& spec) {
  RETURN_IF_ERROR(CheckShardSpec(spec));
  const Range range = RangeOf(spec.sharding().shards(spec.index()));
  ASSIGN_OR_RETURN(Segment segment, Segment::Create(ShardSegmentMap(spec.sharding(), spec.index()).size()));
  ASSIGN_OR_RETURN(Mapping state, Mapping::Allocate(StateOffset(range, PlaneNames(spec.optimizer()).size())));
  if (spec.step() == 0) Initialize(Layout(spec.variables()), spec.seed(), range, segment.memory().data<float>());
  return std::make_shared<Shard>(spec, std::move(segment), std::move(state));
}

Shard::Shard(const proto::ShardSpec& spec, Segment segment, Mapping state)
    : spec_(spec),
      plan_(spec.optimizer(), Layout(spec.variables())),
      own_pieces_(plan_.PiecesOf(RangeOf(sharding().shards(index())))),
      segment_(std::move(segment)),
      state_(std::move(state)),
      current_(sharding()),
      seats_(sharding().replicas()),
      step_(spec.step()),
      first_step_(step_),
      score_(sharding().sums()),
      team_(spec.threads()),
      tables_(spec, team_),
      admission_(spec.step(), spec.max_staleness()) {
  const Range own = RangeOf(sharding().shards(index()));
  planes_[0] = segment_.memory().data<float>();
  for (size_t plane = 1; plane < PlaneNames(spec.optimizer()).size(); ++plane) {
    planes_[plane] = state_.data<float>(StateOffset(own, plane));
  }
  if (const float initial = InitialState(spec.optimizer()); initial != 0) std::fill_n(planes_[1], own.size(), initial);
  updates().Set(step_);
}

Counter& Shard::updates() const {
  return *segment_.memory().data<Counter>(ShardSegmentMap(sharding(), index()).updates());
}

Answer& Shard::answer(int replica) const {
  return *segment_.memory().data<Answer>(ShardSegmentMap(sharding(), index()).answer(replica));
}

absl::StatusOr<std::shared_ptr<Shard::Seat>> Shard::Join(const proto::Join& join, const Descriptor* segment) {
  const std::lock_guard lock(mutex_);
  if (fenced_ || join.generation() != current_.generation()) return Fenced();
  const int replica = join.replica();
  if (replica < 0 || replica >= seats_.size() || seats_[replica]) {
    return Failure("replica ", replica, " cannot join this shard");
  }
  // Pages that belong to other shards are never touched, so they take no memory.
  const ReplicaSegmentMap map(current_, replica);
  const auto take = [&](int64_t begin, int64_t end) {
    return segment ? Mapping::View(*segment, begin, end - begin) : Mapping::Allocate(end - begin);
  };
  ASSIGN_OR_RETURN(Mapping staging, take(0, map.flat_end()));
  ASSIGN_OR_RETURN(Mapping parcels, take(map.parcel(index(), 0), map.parcel(index() + 1, 0)));
  answer(replica).failure[0] = '\0';
  answer(replica).answered.Set(0);
  return seats_[replica] = std::make_shared<Seat>(current_, replica, std::move(staging), std::move(parcels));
}

absl::StatusOr<std::span<const float>> Shard::Lookup(Seat& seat, int buffer, bool with_keys_ahead) {
  if (plan_.tables().empty() || buffer < 0 || buffer >= seat.buffers()) return Failure("there is nothing to look up");
  const std::lock_guard lock(mutex_);
  if (seat.fenced_) return Fenced();
  const BusyTime::Scope busy(busy_, "lookup");
  const std::byte* parcel = seat.parcel(buffer).data();
  auto* rows = segment_.memory().data<float>(ShardSegmentMap(sharding(), index()).rows(seat.replica()));
  ASSIGN_OR_RETURN(const KeyList keys, KeyList::At(parcel + ParcelMap::keys(), sharding()));
  RETURN_IF_ERROR(tables_.Read(keys, step_, rows));
  if (with_keys_ahead) {
    ASSIGN_OR_RETURN(const KeyList ahead, KeyList::At(parcel + ParcelMap(sharding()).keys_ahead(), sharding()));
    tables_.FetchAhead(ahead, step_);
  }
  answer(seat.replica()).wants_keys_ahead = tables_.spills();
  return std::span<const float>(rows, keys.floats);
}

absl::Status Shard::Arrive(Seat& seat) {
  if (seat.fenced_) return Fenced();
  if (seat.notes().step != step_ || seat.marked_) {
    return Failure("replica ", seat.replica(), " marked step ", seat.notes().step, " out of turn");
  }
  if (std::exchange(seat.arrived_, true)) return absl::OkStatus();
  if (arrivals_++ == 0) since_first_arrival_.Restart();
  const double lag = arrivals_ == 1 ? 0 : since_first_arrival_.Seconds();
  seat.pace_.set_seconds(seat.pace_.seconds() + lag);
  seat.pace_.set_marks(seat.pace_.marks() + 1);
  if (arrivals_ == seats_.size()) waiting_seconds_ += lag;
  return absl::OkStatus();
}

absl::Status Shard::Mark(Seat& seat) {
  const std::lock_guard lock(mutex_);
  if (sharding().async()) {
    return seat.fenced_ ? Fenced() : ApplyBatch(seat);
  }
  RETURN_IF_ERROR(Arrive(seat));
  seat.marked_ = true;
  if (++marks_ == seats_.size()) return ApplyStep();
  marked_.notify_all();
  return absl::OkStatus();
}

absl::StatusOr<std::span<const double>> Shard::Measure(Seat& seat) {
  std::unique_lock lock(mutex_);
  if (sharding().async() || plan_.scales() == 0 || seat.replica() != 0) return Failure("there is nothing to measure");
  RETURN_IF_ERROR(Arrive(seat));
  marked_.wait(lock, [&] { return seat.fenced_ || marks_ + 1 == seats_.size(); });
  if (seat.fenced_) return Fenced();
  RETURN_IF_ERROR(GatherStep());
  const BusyTime::Scope busy(busy_, "measure");
  auto* squares = segment_.memory().data<double>(ShardSegmentMap(sharding(), index()).squares());
  const int64_t begin = range().begin;
  ForEachPiece([&](int64_t piece) {
    const Range part = plan_.pieces()[piece].range;
    squares[piece - own_pieces_.begin] = SquaresOfSum(slot_gradients_, part.begin - begin, part.end - begin);
  });
  if (!slot_rows_.empty()) tables_.Measure(slot_rows_, squares + own_pieces_.size());
  return std::span<const double>(squares, own_pieces_.size() + plan_.tables().size() * kSquareBins);
}

void Shard::ClearGathered() {
  slot_gradients_.clear();
  slot_rows_.clear();
  given_rules_.assign(sharding().rules(), {});
}

absl::Status Shard::Gather(const Seat& seat, int buffer) {
  const UpdateRule* given = seat.notes().rules(sharding());
  for (UpdateRule& rule : given_rules_) {
    if (rule.DoesNothing()) rule = *given;
    ++given;
    if (const int needed = StatePlanesOf(rule.kind); needed < 0 || needed >= planes()) {
      return Failure("received a rule that needs more state than the optimizer has");
    }
  }
  slot_gradients_.push_back(seat.gradients(buffer) + range().begin);
  if (plan_.tables().empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(slot_rows_.emplace_back(), RowGradients::In(seat.parcel(buffer).data(), sharding()));
  return absl::OkStatus();
}

absl::Status Shard::GatherStep() {
  for (const auto& seat : seats_) {
    if (!seat || seat->notes().step != step_) return Failure("step ", step_, " is not staged");
  }
  ClearGathered();
  for (int slot = 0; slot < sharding().slots(); ++slot) {
    const Seat& seat = *seats_[slot % seats_.size()];
    const int buffer = slot / seats_.size();
    // A short batch leaves the last slots empty.
    if (buffer >= seat.notes().buffers) break;
    RETURN_IF_ERROR(Gather(seat, buffer));
  }
  return slot_gradients_.empty() ? Failure("step ", step_, " has no gradient") : absl::OkStatus();
}

absl::Status Shard::ApplyStep() {
  RETURN_IF_ERROR(GatherStep());
  for (const auto& seat : seats_) {
    score_.Add({seat->notes().numbers(), score_.sums.size()});
    seat->arrived_ = seat->marked_ = false;
  }
  arrivals_ = marks_ = 0;
  ApplyGathered(seats_[0]->notes());
  return absl::OkStatus();
}

absl::Status Shard::ApplyBatch(Seat& seat) {
  ClearGathered();
  RETURN_IF_ERROR(Gather(seat, 0));
  score_.Add({seat.notes().numbers(), score_.sums.size()});
  seat.applied_batch_ = seat.notes().step;
  ++seat.updates_;
  seat.pace_.set_seconds(seat.pace_.seconds() + seat.since_admitted_.Seconds());
  seat.pace_.set_marks(seat.pace_.marks() + 1);
  ApplyGathered(seat.notes());
  return absl::OkStatus();
}

void Shard::ForEachPiece(absl::FunctionRef<void(int64_t)> body) {
  team_.ForEach(own_pieces_.size(), [&](int64_t index) { body(own_pieces_.begin + index); });
}

void Shard::ApplyGathered(const Notes& with_scales) {
  const BusyTime::Scope busy(busy_, "update");
  const UpdateRule own_rule = RuleForStep(spec_.optimizer(), step_);
  const auto rule_for = [&](const UpdatePlan::Piece& piece) {
    return plan_.RuleFor(piece, given_rules_.empty() ? own_rule : given_rules_[piece.variable],
                         with_scales.numbers() + sharding().sums());
  };
  const int64_t begin = range().begin;
  ForEachPiece([&](int64_t index) {
    const UpdatePlan::Piece& piece = plan_.pieces()[index];
    Update(rule_for(piece), slot_gradients_, planes_, piece.range.begin - begin, piece.range.end - begin);
  });
  if (!slot_rows_.empty()) {
    std::vector<std::optional<UpdateRule>> rules;
    for (const UpdatePlan::Piece& table : plan_.tables()) {
      rules.push_back(table.trained ? std::optional(rule_for(table)) : std::nullopt);
    }
    tables_.Update(slot_rows_, rules, step_);
  }
  updates().Set(++step_);
}

absl::Status Shard::WaitForStep(const Seat& seat, int64_t step) const {
  return !seat.fenced_ && updates().WaitFor(step, seat.fenced_) ? absl::OkStatus() : Fenced();
}

absl::StatusOr<int64_t> Shard::Admit(Seat& seat, int64_t end) {
  std::unique_lock lock(admission_mutex_);
  if (seat.fenced_) return Fenced();
  admission_.Finish(std::exchange(seat.admitted_batch_, kNoBatch));
  room_.notify_all();
  room_.wait(lock, [&] { return seat.fenced_ || admission_.next() >= end || admission_.HasRoom(); });
  if (seat.fenced_) return Fenced();
  seat.since_admitted_.Restart();
  return seat.admitted_batch_ = admission_.next() < end ? admission_.Admit() : kNoBatch;
}

absl::Status Shard::Read(int plane, Range part, void* values) {
  RETURN_IF_ERROR(CheckHolds(plane, part));
  const std::lock_guard lock(mutex_);
  std::memcpy(values, planes_[plane] + (part.begin - range().begin), part.bytes());
  return absl::OkStatus();
}

absl::Status Shard::Write(int plane, Range part, const void* values) {
  RETURN_IF_ERROR(CheckHolds(plane, part));
  const std::lock_guard lock(mutex_);
  std::memcpy(planes_[plane] + (part.begin - range().begin), values, part.bytes());
  return absl::OkStatus();
}

absl::Status Shard::WriteRows(absl::string_view packed) {
  const std::lock_guard lock(mutex_);
  return tables_.Write(packed, step_);
}

absl::StatusOr<proto::TableUse> Shard::FreezeRows(int64_t since) {
  const std::lock_guard lock(mutex_);
  return tables_.Freeze(since, step_);
}

proto::Tally Shard::TakeTally() {
  const std::lock_guard lock(mutex_);
  proto::Tally tally;
  tally.mutable_score()->Add(score_.sums.begin(), score_.sums.end());
  score_.Clear();
  for (const auto& seat : seats_) *tally.add_paces() = seat ? std::exchange(seat->pace_, {}) : proto::Tally::Pace();
  tally.set_waiting_seconds(std::exchange(waiting_seconds_, 0));
  tally.add_busy_seconds(busy_.TakeSeconds());
  return tally;
}

void Shard::EndGeneration() {
  const std::lock_guard lock(admission_mutex_);
  fenced_ = true;
  for (const auto& seat : seats_) {
    if (!seat) continue;
    seat->fenced_ = true;
    seat->request(index()).posted.Wake();
  }
  marked_.notify_all();
  room_.notify_all();
  updates().Wake();
}

proto::Applied Shard::Fence() {
  const std::lock_guard lock(mutex_);
  EndGeneration();
  proto::Applied applied;
  if (sharding().async()) {
    for (const auto& seat : seats_) applied.add_updates(seat ? seat->updates_ : 0);
  } else {
    applied.add_updates(step_ - first_step_);
  }
  return applied;
}

void Shard::Leave(const Seat& seat) {
  const std::lock_guard lock(mutex_);
  if (!seat.fenced_) EndGeneration();
}

absl::Status Shard::Resume(const proto::Applied& applied, int generation, int replicas) {
  const std::scoped_lock lock(mutex_, admission_mutex_);
  if (!fenced_ || generation <= current_.generation() || replicas < 1 || replicas > current_.slots() ||
      applied.updates_size() != (sharding().async() ? seats_.size() : 1)) {
    return Failure("received a malformed command");
  }
  for (int i = 0; i < applied.updates_size(); ++i) {
    Seat* seat = seats_[i].get();
    const int64_t own = !sharding().async() ? step_ - first_step_ : seat != nullptr ? seat->updates_ : 0;
    if (applied.updates(i) == own) continue;
    if (applied.updates(i) != own + 1 || seat == nullptr) return Failure("the shards are too far apart to go on");
    RETURN_IF_ERROR(sharding().async() ? ApplyBatch(*seat) : ApplyStep());
  }
  for (const auto& seat : seats_) {
    if (seat && seat->admitted_batch_ == seat->applied_batch_) admission_.Finish(seat->admitted_batch_);
  }
  admission_.TakeBack();
  current_.set_generation(generation);
  current_.set_replicas(replicas);
  seats_.assign(replicas, nullptr);
  first_step_ = step_;
  arrivals_ = marks_ = 0;
  waiting_seconds_ = 0;
  fenced_ = false;
  return absl::OkStatus();
}

}  // namespace halyard
