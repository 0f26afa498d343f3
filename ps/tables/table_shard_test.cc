#include "ps/tables/table_shard.h"

#include <map>

#include "base/random.h"
#include "base/testing.h"
#include "optim/optimizer.h"

namespace halyard {
namespace {

constexpr int kWidths[] = {5, 40};

// All that is known of an id. It has no values until it is admitted.
struct Entry {
  int64_t step = 0;
  int sightings = 0;
  std::vector<float> values;

  bool operator==(const Entry&) const = default;
};
using Entries = std::map<RowId, Entry>;

// One slot's keys and gradients.
struct Slot {
  Slot(uint64_t seed, uint64_t ids) {
    for (int table = 0; table < 2; ++table) {
      KeyNumbering distinct;
      distinct.Start(150);
      // Small ids are the common ones.
      for (int i = 0; i < 150; ++i) {
        distinct.NumberOf(Key::OfUnsigned(1, RandomBits(seed, 2 * i + table) % (1 + RandomBits(~seed, i) % ids)));
      }
      keys[table].assign(distinct.keys().begin(), distinct.keys().end());
      list.tables.push_back({keys[table], list.floats});
      list.floats += keys[table].size() * kWidths[table];
    }
    for (int i = 0; i < list.floats; ++i) gradients.push_back(RandomUnit32(seed, i) - 0.5F);
  }

  std::vector<Key> keys[2];
  KeyList list;
  std::vector<float> gradients;
};

// A shard beside the plainest tables that could be, which evict eagerly and never leave memory.
class Tables : public testing::TestWithParam<int> {
 protected:
  Tables() {
    setenv("TMPDIR", disk_.c_str(), /*replace=*/1);
    for (const int width : kWidths) {
      proto::Variable& table = *spec_.add_variables();
      table.set_name(absl::StrCat("table", width));
      table.add_shape(width);
      table.set_uniform_limit(0.05);
      table.mutable_table()->set_admit_after(1 + Pick(3));
      if (Pick(2) == 0) table.mutable_table()->set_evict_after_steps(1 + Pick(25));
    }
    spec_.mutable_optimizer()->set_type(proto::Optimizer::adagrad);
    spec_.mutable_optimizer()->set_learning_rate(0.1);
    spec_.mutable_optimizer()->set_initial_accumulator_value(0.1);
  }

  int Pick(int choices) { return RandomBits(GetParam(), draws_++) % choices; }

  void StandUp(int64_t budget) {
    shard_.reset();
    spec_.set_step(now_);
    spec_.set_threads(1 + Pick(3));
    spec_.set_table_memory_bytes(budget);
    team_.emplace(spec_.threads());
    shard_.emplace(spec_, *team_);
  }

  void ExpectRows(const Slot& slot) {
    std::vector<float> found(slot.list.floats), expected(slot.list.floats);
    ASSERT_OK(shard_->Read(slot.list, now_, found.data()));
    float* next = expected.data();
    for (int table = 0; table < 2; ++table) {
      for (const Key& key : slot.keys[table]) {
        if (const auto entry = expected_.find({table, key});
            entry != expected_.end() && !entry->second.values.empty()) {
          std::copy_n(entry->second.values.begin(), kWidths[table], next);
        } else if (spec_.variables(table).table().admit_after() == 1) {
          RowInitializer(spec_.variables(table), 0).Draw(key, next);
        }
        next += kWidths[table];
      }
    }
    ASSERT_TRUE(found == expected) << "at step " << now_;
  }

  void Apply(const std::deque<Slot>& slots) {
    const UpdateRule rule = RuleForStep(spec_.optimizer(), now_);
    std::vector<RowGradients> parts;
    std::map<RowId, std::vector<float>> sums;
    for (const Slot& slot : slots) {
      parts.push_back({slot.list, slot.gradients.data()});
      const float* next = slot.gradients.data();
      for (int table = 0; table < 2; ++table) {
        for (const Key& key : slot.keys[table]) {
          for (float& sum : sums.try_emplace({table, key}, kWidths[table]).first->second) sum += *next++;
        }
      }
    }
    shard_->Update(parts, std::vector<std::optional<UpdateRule>>(2, rule), now_++);
    for (const auto& [id, sum] : sums) {
      Entry& entry = expected_[id];
      entry.step = now_;
      if (entry.values.empty()) {
        if (++entry.sightings < spec_.variables(id.table).table().admit_after()) continue;
        entry = {now_, 0, std::vector<float>(2 * sum.size(), 0.1F)};
        RowInitializer(spec_.variables(id.table), 0).Draw(id.key, entry.values.data());
      }
      float* row = entry.values.data();
      UpdateRows(rule, {{sum.data()}}, &row, sum.size());
    }
    Evict(expected_);
  }

  void Evict(Entries& entries) const {
    std::erase_if(entries, [&](const auto& entry) {
      const proto::Table& policy = spec_.variables(entry.first.table).table();
      return policy.has_evict_after_steps() && entry.second.step + policy.evict_after_steps() <= now_;
    });
  }

  // Adds the frozen rows to `entries`, and checks that they are in order and that each has changed.
  void ReadFrozen(int64_t since, Entries& entries) {
    std::optional<RowId> before;
    ASSERT_OK(Unpacked([&] { return shard_->NextFrozen(); })->ForEach([&](const Row& row) {
      EXPECT_TRUE(std::exchange(before, row.id) < row.id && row.step > since);
      std::vector<float> values(row.values.size() / sizeof(float));
      row.values.copy(reinterpret_cast<char*>(values.data()), row.values.size());
      entries[row.id] = {row.step, row.sightings, values};
      return absl::OkStatus();
    }));
  }

  void Restore(const Entries& entries) {
    std::string packed;
    for (const auto& [id, entry] : entries) {
      const absl::string_view values(reinterpret_cast<const char*>(entry.values.data()),
                                     entry.values.size() * sizeof(float));
      PackRow({id, entry.step, entry.sightings, values}, packed);
    }
    ASSERT_OK(shard_->Write(packed, now_));
  }

  const Path disk_ = ScratchFolder();
  int draws_ = 0;
  proto::ShardSpec spec_;
  int64_t now_ = 0;
  Entries expected_;
  std::optional<ThreadTeam> team_;
  std::optional<TableShard> shard_;
};

TEST_P(Tables, NoBudgetThreadFetchOrCheckpointChangesARow) {
  const auto any_budget = [&] { return std::array{1 << 16, 600'000, 1'200'000, 1 << 30}[Pick(4)]; };
  StandUp(GetParam() % 2 == 0 ? 1 << 16 : any_budget());
  const uint64_t ids = std::array{300, 5000}[Pick(2)];
  Entries saved;
  int64_t saved_step = -1;
  const auto train = [&] {
    std::deque<Slot> slots;
    for (int slot = 0; slot <= now_ % 3; ++slot) {
      ExpectRows(slots.emplace_back(3 * now_ + slot, ids));
      if (Pick(3) > 0) shard_->FetchAhead(Slot(3 * now_ + 3 + slot, ids).list, now_);
    }
    Apply(slots);
  };
  for (int round = 0; round < 12 && !HasFailure(); ++round) {
    for (int step = Pick(5); step >= 0; --step) train();
    // As in an evaluation.
    ExpectRows(Slot(~now_, 2 * ids));
    ASSERT_OK(shard_->Freeze(saved_step, now_));
    // Some are never written, and the others while training goes on.
    if (Pick(3) == 0) continue;
    const Entries frozen = expected_;
    const int64_t frozen_step = now_;
    for (int step = Pick(3); step > 0; --step) train();
    ReadFrozen(std::exchange(saved_step, frozen_step), saved);
    const int64_t reached = std::exchange(now_, frozen_step);
    Evict(saved);
    ASSERT_TRUE(saved == frozen) << "at step " << now_;
    if (Pick(4) > 0) {
      now_ = reached;
      continue;
    }
    StandUp(any_budget());
    Restore(expected_ = saved);
  }
  EXPECT_TRUE(std::filesystem::is_empty(disk_));
}

INSTANTIATE_TEST_SUITE_P(Seeds, Tables, testing::Range(0, 12));

class OneShard : public Tables {};

TEST_P(OneShard, ReadingCreatesNoRow) {
  StandUp(1 << 16);
  std::deque<Slot> slots;
  slots.emplace_back(0, 1000);
  for (int step = 0; step < 3; ++step) Apply(slots);
  for (int batch = 1; batch < 5; ++batch) ExpectRows(Slot(batch, 100'000));
  EXPECT_GT(shard_->Freeze(-1, now_)->misses(), 0);
  Entries saved;
  ReadFrozen(-1, saved);
  EXPECT_EQ(saved.size(), slots[0].keys[0].size() + slots[0].keys[1].size());
}

TEST_P(OneShard, NewIdsAreSeldomLookedForOnDisk) {
  for (proto::Variable& table : *spec_.mutable_variables()) table.mutable_table()->Clear();
  StandUp(1'200'000);
  for (int step = 0; step < 100; ++step) {
    std::deque<Slot> slots;
    ExpectRows(slots.emplace_back(step, UINT64_MAX));
    Apply(slots);
  }
  const proto::TableUse use = shard_->Freeze(-1, now_).value();
  EXPECT_LT(use.rows_in_memory(), expected_.size() / 2);
  EXPECT_LT(use.misses(), expected_.size() / 20);
}

TEST_P(OneShard, EvictedRowsGiveTheirMemoryBack) {
  for (proto::Variable& table : *spec_.mutable_variables()) {
    table.mutable_table()->set_admit_after(1);
    table.mutable_table()->set_evict_after_steps(5);
  }
  StandUp(1 << 30);
  for (int step = 0; step < 100; ++step) {
    std::deque<Slot> slots;
    slots.emplace_back(step, UINT64_MAX);
    Apply(slots);
  }
  EXPECT_LT(shard_->Freeze(-1, now_)->rows_in_memory(), 1.5 * expected_.size());
}

TEST_P(OneShard, ADiskThatFailsEndsItWithTheCause) {
  setenv("TMPDIR", (disk_ / "absent").c_str(), /*replace=*/1);
  StandUp(1 << 16);
  std::deque<Slot> slots;
  slots.emplace_back(0, 1000);
  Apply(slots);
  std::vector<float> rows(slots[0].list.floats);
  for (const absl::Status& status :
       {shard_->Read(slots[0].list, now_, rows.data()), shard_->Freeze(-1, now_).status()}) {
    EXPECT_THAT(status.ToString(), testing::AllOf(testing::HasSubstr("absent"), testing::HasSubstr("set TMPDIR")));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, OneShard, testing::Values(0));

}  // namespace
}  // namespace halyard
