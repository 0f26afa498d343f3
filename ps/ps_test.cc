#include "base/random.h"
#include "base/testing.h"
#include "ps/admission.h"
#include "ps/shard.h"
#include "ps/snapshot.h"

namespace halyard {
namespace {

TEST(Admission, NoBatchOverlapsMoreThanTheBoundAndNoneIsHeldBackNeedlessly) {
  for (const int bound : {0, 1, 3, 10}) {
    Admission admission(5, bound);
    std::map<int64_t, int> overlaps;
    for (int event = 0; event < 2000; ++event) {
      const bool room = std::ranges::all_of(overlaps, [&](const auto& batch) { return batch.second < bound; });
      ASSERT_EQ(admission.HasRoom(), room);
      if (room && (overlaps.empty() || RandomUnit(bound, event) < 0.6)) {
        for (auto& [batch, count] : overlaps) ++count;
        const int others = overlaps.size();
        ASSERT_LE(others, bound);
        overlaps[admission.Admit()] = others;
      } else {
        const auto finished = std::next(overlaps.begin(), RandomBits(event, 0) % overlaps.size());
        admission.Finish(finished->first);
        overlaps.erase(finished);
      }
    }
  }
}

TEST(Admission, HandsOutWhatWasTakenBackFirst) {
  Admission admission(5, 10);
  for (int i = 0; i < 3; ++i) admission.Admit();
  admission.Finish(6);
  admission.TakeBack();
  EXPECT_THAT((std::vector{admission.Admit(), admission.Admit(), admission.Admit()}), testing::ElementsAre(5, 7, 8));
}

// Plain SGD at rate 1 on zeros, with a block for each shard.
proto::ShardSpec SpecOf(int shards, int replicas, int slots, bool async) {
  proto::ShardSpec spec;
  spec.add_variables()->add_shape(shards * kBlockFloats);
  for (const Range range : Layout(spec.variables()).Partition(shards, 1)) {
    proto::Sharding::Shard& shard = *spec.mutable_sharding()->add_shards();
    shard.set_begin(range.begin);
    shard.set_end(range.end);
  }
  spec.mutable_sharding()->set_replicas(replicas);
  spec.mutable_sharding()->set_slots(slots);
  spec.mutable_sharding()->set_async(async);
  spec.mutable_sharding()->set_sums(1);
  spec.mutable_optimizer()->set_learning_rate(1);
  spec.set_max_staleness(1000);
  return spec;
}

proto::Join JoinAs(int replica, int generation) {
  proto::Join join;
  join.set_replica(replica);
  join.set_generation(generation);
  return join;
}

TEST(Shard, AppliesNothingUntilEveryReplicaHasMarkedTheRightStep) {
  const std::shared_ptr<Shard> shard = Shard::Create(SpecOf(1, 2, 2, false)).value();
  std::shared_ptr<Shard::Seat> seats[2];
  for (const int replica : {0, 1}) {
    seats[replica] = shard->Join(JoinAs(replica, 0), nullptr).value();
    seats[replica]->gradients(0)[0] = 1 + replica;
    seats[replica]->notes() = {.step = 1 - replica, .buffers = 1};
  }
  EXPECT_FALSE(shard->Join(JoinAs(1, 0), nullptr).ok());
  const float* values = shard->segment().memory().data<float>();
  ASSERT_OK(shard->Mark(*seats[1]));
  EXPECT_FALSE(shard->Mark(*seats[1]).ok());
  EXPECT_FALSE(shard->Mark(*seats[0]).ok());
  EXPECT_EQ(values[0], 0);
  seats[0]->notes().step = 0;
  ASSERT_OK(shard->Mark(*seats[0]));
  EXPECT_EQ(values[0], -3);
  float out[2];
  EXPECT_FALSE(shard->Read(0, {kBlockFloats - 1, kBlockFloats + 1}, out).ok());
  EXPECT_FALSE(shard->Read(1, {0, 2}, out).ok());
}

// Replicas that move one message at a time, in a seeded order, and whose generation ends at any point. Each slot of
// each step adds 1 to a position of its own on every shard.
class Cluster {
 public:
  static constexpr int kShards = 3;
  static constexpr int kSlots = 3;
  static constexpr int kSteps = 12;

  explicit Cluster(bool async) : async_(async) {
    proto::ShardSpec spec = SpecOf(kShards, kSlots, kSlots, async);
    for (int index = 0; index < kShards; ++index) {
      spec.set_index(index);
      shards_.push_back(Shard::Create(spec).value());
    }
    Seat(kSlots);
  }

  int replicas() const { return replicas_.size(); }
  int catch_ups() const { return catch_ups_; }
  int64_t SlowestStep() const { return std::ranges::min({StepOf(0), StepOf(1), StepOf(2)}); }

  void Move(int index, int shard) {
    Replica& replica = replicas_[index];
    if (replica.unmarked.empty()) return Stage(replica, index);
    if (replica.unmarked.erase(shard) > 0) {
      ASSERT_OK(shards_[shard]->Mark(*replica.seats[shard]));
    }
  }

  void Regroup(int replicas) {
    proto::Applied most;
    for (const auto& shard : shards_) {
      const proto::Applied applied = shard->Fence();
      most.mutable_updates()->Resize(applied.updates_size(), 0);
      for (int i = 0; i < applied.updates_size(); ++i)
        most.set_updates(i, std::max(most.updates(i), applied.updates(i)));
    }
    const int64_t before = SlowestStep();
    ++generation_;
    for (const auto& shard : shards_) ASSERT_OK(shard->Resume(most, generation_, replicas));
    catch_ups_ += SlowestStep() > before;
    EXPECT_TRUE(absl::IsUnavailable(shards_[0]->Mark(*replicas_[0].seats[0])));
    EXPECT_TRUE(absl::IsUnavailable(shards_[0]->Join(JoinAs(0, generation_ - 1), nullptr).status()));
    Seat(replicas);
  }

  void ExpectEverySlotCountedOnce() const {
    const int slots = kSteps * (async_ ? 1 : kSlots);
    for (const auto& shard : shards_) {
      const float* values = shard->segment().memory().data<float>();
      EXPECT_THAT(std::vector(values, values + slots), testing::Each(1));
      EXPECT_THAT(shard->TakeTally().score(), testing::ElementsAre(slots));
    }
  }

 private:
  struct Replica {
    std::vector<std::shared_ptr<Shard::Seat>> seats;
    std::set<int> unmarked;
    int64_t step = -1;
  };

  int64_t StepOf(int shard) const {
    return shards_[shard]
        ->segment()
        .memory()
        .data<Counter>(ShardSegmentMap(shards_[0]->sharding(), shard).updates())
        ->Get();
  }

  void Seat(int replicas) {
    replicas_.assign(replicas, {});
    for (int index = 0; index < replicas; ++index) {
      for (const auto& shard : shards_)
        replicas_[index].seats.push_back(shard->Join(JoinAs(index, generation_), nullptr).value());
    }
  }

  void Stage(Replica& replica, int index) {
    const int64_t step = async_ ? shards_[0]->Admit(*replica.seats[0], kSteps).value() : SlowestStep();
    if (step == kNoBatch || step == kSteps || std::exchange(replica.step, step) == step) return;
    for (int shard = 0; shard < kShards; ++shard) {
      Shard::Seat& seat = *replica.seats[shard];
      for (int buffer = 0; buffer < seat.buffers(); ++buffer) {
        float* gradient = seat.gradients(buffer) + shards_[shard]->range().begin;
        std::fill_n(gradient, kSteps * kSlots, 0.0F);
        gradient[async_ ? step : step * kSlots + index + buffer * replicas()] = -1;
      }
      seat.notes() = {step, seat.buffers()};
      seat.notes().numbers()[0] = seat.buffers();
      replica.unmarked.insert(shard);
    }
  }

  const bool async_;
  std::vector<std::shared_ptr<Shard>> shards_;
  std::vector<Replica> replicas_;
  int generation_ = 0;
  int catch_ups_ = 0;
};

TEST(Shard, WheneverAGenerationEndsAllShardsFinishOrAllDropTheUpdateInFlight) {
  for (const bool async : {false, true}) {
    int catch_ups = 0;
    for (int seed = 0; seed < 40; ++seed) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", async ", async));
      Cluster cluster(async);
      for (int event = 0; cluster.SlowestStep() < Cluster::kSteps; ++event) {
        ASSERT_LT(event, 100000);
        const uint64_t key = RandomBits(seed, event);
        if (RandomUnit(key, 0) < 0.04) {
          cluster.Regroup(1 + RandomBits(key, 1) % Cluster::kSlots);
        } else {
          cluster.Move(RandomBits(key, 1) % cluster.replicas(), RandomBits(key, 2) % Cluster::kShards);
        }
      }
      cluster.ExpectEverySlotCountedOnce();
      catch_ups += cluster.catch_ups();
    }
    EXPECT_GT(catch_ups, 40);
  }
}

TEST(Snapshot, KeepsItsMomentWhileTheShardGoesOn) {
  const std::shared_ptr<Shard> shard = Shard::Create(SpecOf(1, 1, 1, false)).value();
  Snapshot snapshot;
  float value = 1;
  EXPECT_FALSE(snapshot.Read(0, {7, 8}, &value).ok());
  ASSERT_OK(shard->Write(0, {7, 8}, &value));
  ASSERT_OK(snapshot.Take(*shard));
  ASSERT_OK(shard->Write(0, {7, 8}, &++value));
  ASSERT_OK(snapshot.Read(0, {7, 8}, &value));
  EXPECT_EQ(value, 1);
}

}  // namespace
}  // namespace halyard
