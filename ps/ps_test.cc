#include "base/random.h"
#include "base/testing.h"
#include "ps/admission.h"
#include "ps/shard.h"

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

TEST(Shard, AppliesNothingUntilEveryReplicaHasMarkedTheRightStep) {
  proto::ShardSpec spec;
  spec.mutable_sharding()->add_shards()->set_end(64);
  spec.mutable_sharding()->set_replicas(2);
  spec.mutable_sharding()->set_slots(2);
  spec.mutable_optimizer()->set_learning_rate(1);
  const std::shared_ptr<Shard> shard = Shard::Create(spec).value();
  for (const int replica : {0, 1}) {
    shard->Join(replica, nullptr).value()->data<float>(ReplicaSegmentMap(spec.sharding(), replica).buffer(0))[0] =
        1 + replica;
  }
  EXPECT_FALSE(shard->Join(1, nullptr).ok());
  const float* values = shard->segment().memory().data<float>();
  ASSERT_OK(shard->Mark(1, 0, 1));
  EXPECT_FALSE(shard->Mark(1, 0, 1).ok());
  EXPECT_FALSE(shard->Mark(0, 1, 1).ok());
  EXPECT_EQ(values[0], 0);
  ASSERT_OK(shard->Mark(0, 0, 1));
  EXPECT_EQ(values[0], -3);
  float out[2];
  EXPECT_FALSE(shard->Read(0, {63, 65}, out).ok());
  EXPECT_FALSE(shard->Read(1, {0, 2}, out).ok());
}

}  // namespace
}  // namespace halyard
