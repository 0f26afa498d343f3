// One suite for every transport, against real sockets and segments.
#include "base/clock.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/testing.h"
#include "ps/client/in_process_link.h"
#include "ps/client/parameter_client.h"
#include "ps/float_copies.h"
#include "rpc/local_socket.h"

namespace halyard {
namespace {

class Transport : public testing::TestWithParam<proto::Cluster::Transport> {
 protected:
  Transport() {
    context_ = {
        .transport = GetParam(), .incarnation = UniqueId(), .shards = &shards_, .link_in_process = LinkInProcess};
    grpc_ =
        StreamServer::Start({"localhost", 0}, {}, {{kLinkMethod, [this](Stream& s) { return shards_.ServeStream(s); }}})
            .value();
    local_ =
        LocalServer::Start(context_.incarnation, [this](const proto::LocalRequest& request, const Descriptor& segment) {
          return shards_.ServeSharedMemory(request.join(), segment);
        }).value();
  }

  ~Transport() override { shards_.Close(sharding_.topology()); }

  // Plain SGD at rate 1 on `size` zeros.
  void StandUp(int64_t size, int shards, int replicas, int slots, std::optional<int> max_staleness = {}) {
    shards_.Close(sharding_.topology());
    proto::ShardSpec spec;
    spec.add_variables()->add_shape(size);
    layout_ = Layout(spec.variables());
    optimizer_.set_learning_rate(1);
    *spec.mutable_optimizer() = optimizer_;
    spec.set_max_staleness(max_staleness.value_or(0));
    spec.set_threads(2);
    sharding_.Clear();
    sharding_.set_topology(UniqueId());
    sharding_.set_replicas(replicas);
    sharding_.set_slots(slots);
    sharding_.set_sums(1);
    sharding_.set_scales(ScalesFor(optimizer_, layout_));
    sharding_.set_narrow_end(narrow_end_);
    sharding_.set_async(max_staleness.has_value());
    for (const Range range : Layout(spec.variables()).Partition(shards, 1)) {
      proto::Sharding::Shard& shard = *sharding_.add_shards();
      shard.set_begin(range.begin);
      shard.set_end(range.end);
      shard.mutable_host()->set_address(absl::StrCat("localhost:", grpc_->port()));
      shard.mutable_host()->set_incarnation(context_.incarnation);
    }
    *spec.mutable_sharding() = sharding_;
    for (int index = 0; index < sharding_.shards_size(); ++index) {
      spec.set_index(index);
      ASSERT_OK(shards_.Create(spec));
    }
  }

  void OnEachReplica(const std::function<void(ParameterClient&)>& body) {
    std::vector<std::jthread> threads(sharding_.replicas());
    for (int replica = 0; replica < sharding_.replicas(); ++replica) {
      threads[replica] = std::jthread([&, replica] {
        ParameterClient client(sharding_, replica);
        ASSERT_OK(client.Connect(context_, layout_, optimizer_));
        body(client);
      });
    }
  }

  int64_t narrow_end_ = 0;
  Layout layout_;
  proto::Optimizer optimizer_;
  ShardServer shards_;
  LinkContext context_;
  proto::Sharding sharding_;
  std::unique_ptr<StreamServer> grpc_;
  std::unique_ptr<LocalServer> local_;
};

// Depends on the variable, so a stale or torn pull would show.
float Gradient(int step, int slot, int64_t position, float variable) {
  return RandomUnit32(RandomBits(step, slot), position) + variable / 4;
}

TEST_P(Transport, SyncStepsSumSlotsInOrderOnAnyTopology) {
  constexpr int kSize = 3 * kBlockFloats + 64;
  constexpr int kSlots = 3;
  constexpr int kSteps = 6;
  const auto filled_slots = [](int step) { return step == 4 ? 1 : kSlots; };
  std::vector<float> expected(kSize);
  for (int step = 0; step < kSteps; ++step) {
    for (int i = 0; i < kSize; ++i) {
      float sum = 0;
      for (int slot = 0; slot < filled_slots(step); ++slot) sum += Gradient(step, slot, i, expected[i]);
      expected[i] -= sum;
    }
  }
  for (const auto& [shards, replicas] : {std::pair{1, 1}, {3, 2}, {2, 3}}) {
    StandUp(kSize, shards, replicas, kSlots);
    OnEachReplica([&, count = replicas](ParameterClient& client) {
      for (int step = 0; step < kSteps; ++step) {
        ASSERT_OK(client.Pull(step));
        int buffer = 0;
        for (int slot = client.replica(); slot < filled_slots(step); slot += count, ++buffer) {
          for (int i = kSize - 1; i >= 0; --i) {
            client.gradients(buffer)[i] = Gradient(step, slot, i, client.variables()[i]);
            if (i % 10000 == 1) client.Stage(buffer, i);
          }
        }
        ASSERT_OK(client.Commit(step, buffer, {{1}}));
      }
      ASSERT_OK(client.Pull(kSteps));
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), client.variables()));
    });
    EXPECT_THAT(shards_.Find(sharding_.topology(), 0).value()->TakeTally().score(),
                testing::ElementsAre(kSteps * replicas));
  }
}

float Rounded(float value) {
  RoundToBfloat16({&value, 1}, &value, Stores::kCached);
  return value;
}

TEST_P(Transport, ANarrowWireRoundsOnlyWhatTravelsAndOnlyUpToItsEnd) {
  constexpr int kSize = 40 * kBlockFloats;
  constexpr int kSteps = 3;
  narrow_end_ = 37 * kBlockFloats + 64;
  const auto carried = [&](int i, float value) { return i < narrow_end_ ? Rounded(value) : value; };
  std::vector<float> expected(kSize);
  for (int step = 0; step < kSteps; ++step) {
    for (int i = 0; i < kSize; ++i) {
      const float pulled = carried(i, expected[i]);
      expected[i] -= carried(i, Gradient(step, 0, i, pulled)) + carried(i, Gradient(step, 1, i, pulled));
    }
  }
  for (const int shards : {1, 2}) {
    StandUp(kSize, shards, 2, 2);
    OnEachReplica([&](ParameterClient& client) {
      for (int step = 0; step < kSteps; ++step) {
        // As an evaluation between two steps does.
        ASSERT_OK(client.PullExactly(step));
        ASSERT_OK(client.Pull(step));
        for (int i = 0; i < kSize; ++i)
          client.gradients(0)[i] = Gradient(step, client.replica(), i, client.variables()[i]);
        ASSERT_OK(client.Commit(step, 1, {{1}}));
      }
      ASSERT_OK(client.PullExactly(kSteps));
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), client.variables()));
    });
  }
}

TEST_P(Transport, ClipsByTheNormOfTheWholeBatchOverAllShards) {
  constexpr int kLast = 2 * kBlockFloats - 1;
  optimizer_.set_global_clipnorm(1);
  for (const auto& [shards, replicas] : {std::pair{1, 1}, {2, 1}, {1, 2}, {2, 2}}) {
    StandUp(kLast + 1, shards, replicas, 2);
    OnEachReplica([&, count = replicas](ParameterClient& client) {
      for (int step = 0; step < 3; ++step) {
        ASSERT_OK(client.Pull(step));
        for (int buffer = 0; buffer < client.buffers(); ++buffer) {
          const bool first = client.replica() + buffer * count == 0;
          client.gradients(buffer)[0] = first ? 13 : -10;
          client.gradients(buffer)[kLast] = first ? -6 : 10;
        }
        ASSERT_OK(client.Commit(step, client.buffers(), {}));
      }
      ASSERT_OK(client.Pull(3));
      EXPECT_FLOAT_EQ(client.variables()[0], -3 * 0.6);
      EXPECT_FLOAT_EQ(client.variables()[kLast], -3 * 0.8);
    });
  }
}

TEST_P(Transport, AReplicaOfAFencedGenerationChangesNothing) {
  StandUp(64, 1, 1, 1);
  ParameterClient old(sharding_, 0);
  ASSERT_OK(old.Connect(context_, layout_, optimizer_));
  const proto::Applied applied = shards_.Fence(sharding_.topology(), 0).value();
  ASSERT_OK(shards_.Find(sharding_.topology(), 0).value()->Resume(applied, 1, 1));
  EXPECT_TRUE(absl::IsUnavailable(ParameterClient(sharding_, 0).Connect(context_, layout_, optimizer_)));
  old.gradients(0)[0] = 100;
  old.Commit(0, 1, {}).IgnoreError();
  sharding_.set_generation(1);
  OnEachReplica([&](ParameterClient& client) {
    client.gradients(0)[0] = 1;
    ASSERT_OK(client.Commit(0, 1, {}));
    ASSERT_OK(client.Pull(1));
    EXPECT_EQ(client.variables()[0], -1);
  });
}

TEST_P(Transport, CarriesAShardLargerThanAMessage) {
  constexpr int kSize = 5 << 20;
  StandUp(kSize, 1, 1, 1);
  OnEachReplica([&](ParameterClient& client) {
    for (int i = 0; i < kSize; ++i) client.gradients(0)[i] = i;
    ASSERT_OK(client.Commit(0, 1, {{1}}));
    ASSERT_OK(client.Pull(1));
    int right = 0;
    for (int i = 0; i < kSize; ++i) right += client.variables()[i] == -i;
    EXPECT_EQ(right, kSize);
  });
}

TEST_P(Transport, AsyncAppliesEachBatchOnceWithinTheStalenessBound) {
  constexpr int kBatches = 60;
  constexpr int kBound = 2;
  StandUp(2 * kBlockFloats, 2, 4, 4, kBound);
  OnEachReplica([&](ParameterClient& client) {
    // Position 0 of each shard counts updates, and position 1 + b those of batch b.
    for (int64_t batch = client.Admit(kBatches).value(); batch != kNoBatch; batch = client.Admit(kBatches).value()) {
      ASSERT_OK(client.Pull(0));
      const float pulled = client.variables()[kBlockFloats];
      if (client.replica() == 0) SleepSeconds(0.005);
      std::fill_n(client.gradients(0), 2 * kBlockFloats, 0.0F);
      for (const int64_t at : {0L, 1 + batch, kBlockFloats, kBlockFloats + 1 + batch}) client.gradients(0)[at] = -1;
      ASSERT_OK(client.Commit(batch, 1, {{1}}));
      ASSERT_OK(client.Pull(0));
      EXPECT_LE(client.variables()[kBlockFloats] - pulled - 1, kBound);
    }
    ASSERT_OK(client.Pull(kBatches));
    for (const float* shard : {client.variables(), client.variables() + kBlockFloats}) {
      EXPECT_THAT(std::vector(shard + 1, shard + 1 + kBatches), testing::Each(1));
    }
  });
}

TEST_P(Transport, CancelEndsAWaitForAMissingReplica) {
  StandUp(64, 1, 2, 2);
  ParameterClient client(sharding_, 0);
  ASSERT_OK(client.Connect(context_, layout_, optimizer_));
  ASSERT_OK(client.Commit(0, 1, {{1}}));
  const std::jthread canceller([&] {
    SleepSeconds(0.02);
    client.Cancel();
  });
  EXPECT_TRUE(absl::IsUnavailable(client.Pull(1)));
}

TEST_P(Transport, AReplicaOfAClosedTopologyCannotJoin) {
  StandUp(64, 1, 1, 1);
  shards_.Close(sharding_.topology());
  EXPECT_FALSE(ParameterClient(sharding_, 0).Connect(context_, layout_, optimizer_).ok());
}

INSTANTIATE_TEST_SUITE_P(All, Transport,
                         testing::Values(proto::Cluster::in_process, proto::Cluster::shared_memory,
                                         proto::Cluster::grpc),
                         [](const auto& test) { return proto::Cluster::Transport_Name(test.param); });

}  // namespace
}  // namespace halyard
