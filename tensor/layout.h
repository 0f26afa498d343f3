// A model's variables lie in one flat buffer of floats, and its gradients and each plane of optimizer state in others
// of the same layout. The buffer is cut into blocks that do not depend on the number of shards. The block is the unit
// of placement and update, so shard borders cannot change a result.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "proto/variable.pb.h"
#include "tensor/memory.h"

namespace halyard {

// A block is a whole number of pages, so that shards can be mapped side by side.
inline constexpr int64_t kBlockFloats = kPageBytes / sizeof(float);

inline constexpr int kMostTables = 4096;
inline constexpr int kMostRowWidth = 65536;

// Positions [begin, end) in a flat buffer.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  int64_t bytes() const { return size() * sizeof(float); }
  bool Contains(Range other) const { return begin <= other.begin && other.begin <= other.end && other.end <= end; }
  Range Overlap(Range other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  // Consecutive parts of `piece_size`, the last perhaps shorter.
  std::vector<Range> Pieces(int64_t piece_size) const;
  bool operator==(const Range&) const = default;
};

using Variables = google::protobuf::RepeatedPtrField<proto::Variable>;

// Variables in order, each starting on a 256-byte border. The gaps stay zero. A table's range is empty.
class Layout {
 public:
  Layout() = default;
  explicit Layout(const Variables& variables);

  // Returns where it lies.
  Range Add(const proto::Variable& variable);

  const Variables& variables() const { return variables_; }
  Range range(int variable) const { return ranges_[variable]; }
  int64_t size() const { return size_; }
  // Where the statistics and frozen variables begin.
  int64_t trained_size() const { return trained_size_; }
  // Without the tables.
  int64_t parameter_count() const;
  // The variables that are tables. A table's number is its place in this list.
  const std::vector<int>& tables() const { return tables_; }
  const proto::Variable& table(int number) const { return variables_[tables_[number]]; }
  int TableNumberOf(int variable) const { return std::ranges::find(tables_, variable) - tables_.begin(); }

  // Runs of whole blocks, as even as can be. There are at most `max_shards`, and as in TensorFlow's
  // MinSizePartitioner no more than the size divided by `min_shard_bytes`, rounded up. With tables, empty runs make
  // up the rest of `max_shards`.
  std::vector<Range> Partition(int max_shards, int64_t min_shard_bytes) const;

 private:
  Variables variables_;
  std::vector<Range> ranges_;
  std::vector<int> tables_;
  int64_t size_ = 0;
  int64_t trained_size_ = 0;
};

}  // namespace halyard
