#include "tensor/layout.h"

#include "base/portable.h"
#include "tensor/shape.h"

namespace halyard {

std::vector<Range> Range::Pieces(int64_t piece_size) const {
  std::vector<Range> pieces;
  for (int64_t at = begin; at < end; at += piece_size) pieces.push_back({at, std::min(at + piece_size, end)});
  return pieces;
}

Layout::Layout(const Variables& variables) {
  for (const proto::Variable& variable : variables) Add(variable);
}

Range Layout::Add(const proto::Variable& variable) {
  constexpr int64_t kAlignmentFloats = 64;
  const Range range = {size_, size_ + (variable.has_table() ? 0 : ElementCount(variable.shape()))};
  if (variable.has_table()) tables_.push_back(variables_.size());
  *variables_.Add() = variable;
  ranges_.push_back(range);
  size_ = RoundUp(range.end, kAlignmentFloats);
  if (!variable.statistic() && !variable.frozen()) trained_size_ = size_;
  return range;
}

int64_t Layout::parameter_count() const {
  int64_t count = 0;
  for (const Range& range : ranges_) count += range.size();
  return count;
}

std::vector<Range> Layout::Partition(int max_shards, int64_t min_shard_bytes) const {
  const int64_t blocks = DivideUp(size_, kBlockFloats);
  const int64_t by_size = (Range{0, size_}.bytes() - 1) / min_shard_bytes + 1;
  const int64_t count = std::max<int64_t>(1, std::min({blocks, by_size, int64_t{max_shards}}));
  std::vector<Range> shards(count);
  for (int64_t i = 0; i < count; ++i) {
    shards[i] = {blocks * i / count * kBlockFloats, std::min(blocks * (i + 1) / count * kBlockFloats, size_)};
  }
  if (!tables_.empty()) shards.resize(std::max(max_shards, 1), {size_, size_});
  return shards;
}

}  // namespace halyard
