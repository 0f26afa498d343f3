#include "ps/client/parameter_client.h"

#include <algorithm>
#include <functional>

#include "optim/update.h"
#include "ps/spec_check.h"
#include "rpc/local_socket.h"

namespace halyard {

absl::Status ProbeShards(const proto::Sharding& sharding, const LinkContext& context) {
  // These two never use the shards' addresses.
  if (context.transport == proto::Cluster::in_process || context.transport == proto::Cluster::shared_memory) {
    return absl::OkStatus();
  }
  for (const proto::Sharding::Shard& shard : sharding.shards()) {
    const bool local = context.transport != proto::Cluster::grpc && ListensLocally(shard.host().incarnation());
    if (!local) RETURN_IF_ERROR(Probe(shard.host(), context.credential));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Link>> ParameterClient::OpenLink(int shard, const LinkContext& context) {
  const LinkEnd end = {sharding_, shard, replica_, gradients_, variables_, cancelled_};
  const proto::Endpoint& host = sharding_.shards(shard).host();
  if (context.transport == proto::Cluster::grpc) return LinkByGrpc(end, context.credential);
  const bool must_share = context.transport == proto::Cluster::shared_memory;
  if (!must_share && context.link_in_process != nullptr && host.incarnation() == context.incarnation)
    return context.link_in_process(end, *context.shards);
  absl::StatusOr<std::unique_ptr<Link>> link = LinkBySharedMemory(end);
  if (!absl::IsNotFound(link.status())) return In(host.name(), std::move(link));
  if (!must_share) return LinkByGrpc(end, context.credential);
  return Lost("the transport is shared_memory, but ", host.name(), " at ", host.address(),
              " does not run on this host as this user");
}

absl::Status ParameterClient::Connect(const LinkContext& context, const Layout& variables,
                                      const proto::Optimizer& optimizer) {
  RETURN_IF_ERROR(CheckSharding(sharding_, variables));
  plan_.emplace(optimizer, variables);
  if (replica_ < 0 || replica_ >= sharding_.replicas() || plan_->scales() != sharding_.scales()) {
    return Failure("received a malformed description of a replica");
  }
  squares_.resize(plan_->scales() > 0 ? plan_->pieces().size() + plan_->tables().size() : 0);
  ASSIGN_OR_RETURN(*gradients_, Segment::Create(ReplicaSegmentMap(sharding_, replica_).size()));
  ASSIGN_OR_RETURN(variables_, Mapping::Allocate(Range{0, FlatFloats(sharding_)}.bytes()));
  staged_from_.assign(buffers(), variables.size());
  for (int shard = 0; shard < sharding_.shards_size(); ++shard) {
    absl::StatusOr<std::unique_ptr<Link>> link = OpenLink(shard, context);
    RETURN_IF_ERROR(Blame(shard, link.status()));
    const std::lock_guard lock(links_mutex_);
    if (cancelled_) return Lost("the topology is closed");
    links_.push_back(*std::move(link));
  }
  return WaitForAll();
}

float* ParameterClient::gradients(int buffer) const {
  return gradients_->memory().data<float>(ReplicaSegmentMap(sharding_, replica_).buffer(buffer));
}

absl::Status ParameterClient::Blame(int shard, absl::Status status) {
  if (!status.ok()) failed_shard_ = shard;
  return status;
}

absl::StatusOr<int64_t> ParameterClient::Admit(int64_t end) {
  absl::StatusOr<int64_t> batch = links_[0]->Admit(end);
  RETURN_IF_ERROR(Blame(0, batch.status()));
  return batch;
}

absl::Status ParameterClient::WaitForAll() {
  for (size_t shard = 0; shard < links_.size(); ++shard) RETURN_IF_ERROR(Blame(shard, links_[shard]->Wait()));
  return cancelled_ ? Lost("the topology is closed") : absl::OkStatus();
}

absl::Status ParameterClient::Pull(int64_t step, int64_t narrow_end) {
  if (!sharding_.async() && std::exchange(pulled_, {step, narrow_end}) == std::pair(step, narrow_end)) {
    return absl::OkStatus();
  }
  for (const auto& link : links_) link->Pull(step, narrow_end);
  return WaitForAll();
}

std::byte* ParameterClient::parcel(int shard, int buffer) const {
  return gradients_->memory().data(ReplicaSegmentMap(sharding_, replica_).parcel(shard, buffer));
}

void ParameterClient::StageKeys(int shard, int buffer, const RowBatch& batch, int64_t at) {
  links_[shard]->StageParcel(buffer, {at, at + batch.WriteList(shard, parcel(shard, buffer) + at)});
}

absl::StatusOr<std::span<const float* const>> ParameterClient::Lookup(int buffer, const RowBatch& batch,
                                                                      const RowBatch* ahead) {
  for (size_t shard = 0; shard < links_.size(); ++shard) {
    StageKeys(shard, buffer, batch, ParcelMap::keys());
    if (ahead != nullptr) StageKeys(shard, buffer, *ahead, ParcelMap(sharding_).keys_ahead());
    links_[shard]->Lookup(buffer, ahead != nullptr, batch.floats(shard));
  }
  RETURN_IF_ERROR(WaitForAll());
  found_rows_.clear();
  wants_keys_ahead_ = false;
  for (const auto& link : links_) {
    found_rows_.push_back(link->found().rows);
    wants_keys_ahead_ |= link->found().wants_keys_ahead;
  }
  return found_rows_;
}

void ParameterClient::StageRows(int buffer, const RowBatch& batch, bool as_looked_up,
                                absl::FunctionRef<void(std::span<float* const>)> add) {
  const int64_t at = ParcelMap(sharding_).gradients();
  std::vector<float*> gradients(links_.size());
  for (size_t shard = 0; shard < links_.size(); ++shard) {
    if (!as_looked_up) StageKeys(shard, buffer, batch, ParcelMap::keys());
    gradients[shard] = reinterpret_cast<float*>(parcel(shard, buffer) + at);
    std::fill_n(gradients[shard], batch.floats(shard), 0);
  }
  add(gradients);
  for (size_t shard = 0; shard < links_.size(); ++shard) {
    links_[shard]->StageParcel(buffer, {at, at + Range{0, batch.floats(shard)}.bytes()});
  }
}

void ParameterClient::Stage(int buffer, int64_t from) {
  // A message costs about as much as sending a block, so smaller parts wait for the next.
  const Range part = {from, staged_from_[buffer]};
  if (part.size() < kBlockFloats && from > 0) return;
  staged_from_[buffer] = from;
  for (size_t shard = 0; shard < links_.size(); ++shard) {
    const Range overlap = part.Overlap(RangeOf(sharding_.shards(shard)));
    if (overlap.size() > 0) links_[shard]->Stage(buffer, overlap);
  }
}

absl::Status ParameterClient::MeasureOwn(std::span<double> bins) {
  std::ranges::transform(plan_->pieces(), squares_.begin(), [&](const UpdatePlan::Piece& piece) {
    return SquaresOfSum({{gradients(0)}}, piece.range.begin, piece.range.end);
  });
  for (size_t shard = 0; shard < links_.size() && !bins.empty(); ++shard) {
    ASSIGN_OR_RETURN(const RowGradients slot, RowGradients::In(parcel(shard, 0), sharding_));
    for (int table = 0; table < sharding_.tables_size(); ++table) {
      own_sum_.Take({&slot, 1}, table, sharding_.tables(table).width());
      own_sum_.AddSquares(bins.data() + int64_t{table} * kSquareBins);
    }
  }
  return absl::OkStatus();
}

absl::Status ParameterClient::MeasureOnShards(std::span<double> bins) {
  measured_.resize(links_.size());
  for (size_t shard = 0; shard < links_.size(); ++shard) {
    measured_[shard].resize(plan_->PiecesOf(RangeOf(sharding_.shards(shard))).size() + bins.size());
    links_[shard]->Measure(measured_[shard]);
  }
  RETURN_IF_ERROR(WaitForAll());
  auto next = squares_.begin();
  for (const std::vector<double>& own : measured_) {
    const auto own_bins = own.end() - bins.size();
    next = std::copy(own.begin(), own_bins, next);
    std::transform(bins.begin(), bins.end(), own_bins, bins.begin(), std::plus<>());
  }
  return absl::OkStatus();
}

// A norm is that of the whole batch's gradient, which in sync mode only the shards can sum.
absl::Status ParameterClient::FindScales(Notes& notes) {
  std::vector<double> bins(plan_->tables().size() * kSquareBins);
  RETURN_IF_ERROR(sharding_.async() ? MeasureOwn(bins) : MeasureOnShards(bins));
  for (size_t table = 0; table < plan_->tables().size(); ++table) {
    const std::span own = std::span(bins).subspan(table * kSquareBins, kSquareBins);
    squares_[plan_->pieces().size() + table] =
        plan_->tables()[table].trained ? std::ranges::fold_left(own, 0.0, std::plus()) : 0;
  }
  plan_->FindScales(squares_, notes.numbers() + sharding_.sums());
  return absl::OkStatus();
}

absl::Status ParameterClient::Commit(int64_t step, int buffers, std::span<const double> score) {
  Notes& notes = this->notes();
  notes = {step, buffers};
  std::copy_n(score.begin(), std::min<size_t>(score.size(), sharding_.sums()), notes.numbers());
  for (int buffer = 0; buffer < buffers; ++buffer) {
    Stage(buffer, 0);
    staged_from_[buffer] = sharding_.shards().rbegin()->end();
  }
  if (sharding_.scales() > 0 && (sharding_.async() || replica_ == 0)) RETURN_IF_ERROR(FindScales(notes));
  // No shard may apply a gradient that another might never get. A lone shard has it by the time it reads the mark.
  if (links_.size() > 1) {
    for (const auto& link : links_) link->Confirm();
    RETURN_IF_ERROR(WaitForAll());
  }
  for (const auto& link : links_) link->Mark();
  return sharding_.async() ? WaitForAll() : absl::OkStatus();
}

void ParameterClient::Cancel() {
  const std::lock_guard lock(links_mutex_);
  cancelled_ = true;
  for (const auto& link : links_) link->Interrupt();
}

}  // namespace halyard
