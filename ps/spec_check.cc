#include "ps/spec_check.h"

#include "base/machine.h"
#include "base/text.h"
#include "optim/optimizer.h"
#include "optim/update_plan.h"
#include "ps/segments.h"
#include "tensor/shape.h"

namespace halyard {
namespace {

constexpr int kMostTasks = 4096;
constexpr int64_t kMostVariableBytes = int64_t{256} << 30;
constexpr int kMostSums = 1 << 16;
constexpr int kMostThreads = 1024;
// For each value, while it is drawn.
constexpr int kOrthogonalWorkBytes = 24;

absl::Status Malformed(absl::string_view what) { return Failure("received a malformed description of ", what); }

bool IsSound(const proto::Variable& variable) {
  const auto& shape = variable.shape();
  if (variable.has_table() &&
      (shape.size() != 1 || shape[0] > kMostRowWidth || variable.second_quarter_ones() ||
       variable.table().admit_after() > UINT16_MAX || variable.table().evict_after_steps() < 0)) {
    return false;
  }
  return std::ranges::all_of(shape, [](int64_t size) { return size > 0; }) && ElementCount(shape) <= kMaxElements &&
         (!variable.orthogonal() ||
          (shape.size() >= 2 && ElementCount(shape) * kOrthogonalWorkBytes <= UsableMemoryBytes())) &&
         (!variable.second_quarter_ones() || (!shape.empty() && shape[0] >= 4));
}

absl::Status CheckTables(const proto::Sharding& sharding, const Layout& layout) {
  if (sharding.tables_size() != layout.tables().size() || sharding.tables_size() > kMostTables ||
      !Range{0, kMaxElements}.Contains({0, sharding.spare_floats()})) {
    return Malformed("tables");
  }
  int64_t floats = 0;
  for (int number = 0; number < sharding.tables_size(); ++number) {
    const proto::Sharding::Table& table = sharding.tables(number);
    if (!IsSound(layout.table(number)) || table.width() != layout.table(number).shape(0) || table.most_keys() < 1) {
      return Malformed("tables");
    }
    // A key is as large as three floats.
    floats += ElementCount(Shape{table.most_keys(), table.width() + 3});
  }
  if (floats <= kMaxElements) return absl::OkStatus();
  return BadInput("the sparse embeddings of one slot look up more than ", Grouped(kMaxElements),
                  " values; use a smaller batch, or fewer ids in an example");
}

}  // namespace

absl::Status CheckSharding(const proto::Sharding& sharding, const Layout& layout) {
  if (const int64_t bytes = Range{0, layout.size()}.bytes(); bytes > kMostVariableBytes) {
    return BadInput("the model's variables take ", ByteSize(bytes), ", which is over the limit of ",
                    ByteSize(kMostVariableBytes));
  }
  int64_t covered = 0;
  for (const proto::Sharding::Shard& shard : sharding.shards()) {
    const bool only_rows = sharding.tables_size() > 0 && shard.end() == covered && covered == layout.size();
    if (shard.begin() != covered || (!only_rows && (covered % kBlockFloats != 0 || shard.end() <= covered))) {
      return Malformed("shards");
    }
    covered = shard.end();
  }
  if (sharding.shards().empty() || covered != layout.size() || sharding.shards_size() > kMostTasks)
    return Malformed("shards");
  if (sharding.replicas() < 1 || sharding.replicas() > sharding.slots() || sharding.slots() > kMostTasks) {
    return Malformed("replicas");
  }
  RETURN_IF_ERROR(CheckTables(sharding, layout));
  const auto fits = [&](int count) { return count == 0 || count == layout.variables().size(); };
  return fits(sharding.scales()) && fits(sharding.rules()) && sharding.sums() >= 0 && sharding.sums() <= kMostSums
             ? absl::OkStatus()
             : Malformed("notes");
}

absl::Status CheckShardSpec(const proto::ShardSpec& spec) {
  if (!std::ranges::all_of(spec.variables(), IsSound)) return Malformed("variables");
  const Layout layout(spec.variables());
  RETURN_IF_ERROR(CheckSharding(spec.sharding(), layout));
  if (spec.index() < 0 || spec.index() >= spec.sharding().shards_size() || spec.step() < 0 || spec.step() > 1e18 ||
      spec.max_staleness() < 0 || spec.threads() < 1 || spec.threads() > kMostThreads ||
      spec.table_memory_bytes() < 0 || spec.table_memory_bytes() > 1e13 ||
      spec.sharding().scales() != ScalesFor(spec.optimizer(), layout)) {
    return Malformed("a shard");
  }
  const int64_t bytes = RangeOf(spec.sharding().shards(spec.index())).bytes() * PlaneNames(spec.optimizer()).size();
  if (bytes <= UsableMemoryBytes()) return absl::OkStatus();
  return BadInput("a shard of ", ByteSize(bytes), " does not fit in ", ByteSize(UsableMemoryBytes()), " of memory");
}

}  // namespace halyard
