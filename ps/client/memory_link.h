#pragma once

#include <optional>

#include "ps/client/link.h"

namespace halyard {

// The base of the transports that copy nothing in a sync step: the shard reads the replica's gradients, and the replica
// the shard's variables, where they lie. Under a narrow wire they round as gRPC would, so that results agree.
class MemoryLink : public Link {
 public:
  explicit MemoryLink(const LinkEnd& end) : end_(end), map_(end.sharding, end.shard) {}

  absl::Status Map(const Descriptor& shard_segment) {
    ASSIGN_OR_RETURN(shard_memory_, Mapping::View(shard_segment, 0, map_.size()));
    if (Copies()) return absl::OkStatus();
    return end_.variables.Overlay(end_.range().begin * sizeof(float), shard_segment, end_.range().bytes());
  }

  void Stage(int buffer, Range part) override {
    float* gradient = end_.buffer(buffer) + part.begin;
    RoundToBfloat16(std::span(gradient, part.Overlap({0, end_.sharding.narrow_end()}).size()), gradient,
                    Stores::kCached);
  }

  void Pull(int64_t step, int64_t narrow_end) override {
    pull_ = step;
    rounded_ = end_.range().Overlap({0, narrow_end}).size();
  }

  Found found() const override {
    return {shard_memory_.data<float>(map_.rows(end_.replica)), answer().wants_keys_ahead};
  }

  absl::Status Wait() override {
    if (!pull_) return absl::OkStatus();
    RETURN_IF_ERROR(Await(updates(), *std::exchange(pull_, std::nullopt)));
    if (!Copies()) return absl::OkStatus();
    const std::span own(end_.variables.data<float>() + end_.range().begin, end_.range().size());
    RoundToBfloat16({shard_memory_.data<float>(), rounded_}, own.data(), end_.pull_stores());
    CopyFloats(shard_memory_.data(rounded_ * sizeof(float)), own.subspan(rounded_), end_.pull_stores());
    FinishStores();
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
  // Async variables change at any moment, and both passes of a step must see the same ones.
  bool Copies() const { return end_.sharding.async() || end_.sharding.narrow_end() > 0; }

  const ShardSegmentMap map_;
  Mapping shard_memory_;
  std::optional<int64_t> pull_;
  size_t rounded_ = 0;
};

}  // namespace halyard
