#include "nn/backend/arena.h"

#include <algorithm>

#include "base/portable.h"

namespace halyard {

int ArenaPlan::Add(int64_t bytes) {
  constexpr int64_t kAlignment = 256;
  buffers_.push_back({.bytes = RoundUp(bytes, kAlignment)});
  return buffers_.size() - 1;
}

void ArenaPlan::Use(int buffer, int step) {
  buffers_[buffer].first_step = std::min(buffers_[buffer].first_step, step);
  buffers_[buffer].last_step = std::max(buffers_[buffer].last_step, step);
}

// Largest first, each into the lowest gap among the buffers that it overlaps in time.
int64_t ArenaPlan::Place() {
  std::vector<Buffer*> order;
  for (Buffer& buffer : buffers_) {
    if (buffer.last_step >= 0) order.push_back(&buffer);
  }
  std::ranges::stable_sort(order, std::greater(), &Buffer::bytes);
  std::vector<const Buffer*> by_offset;
  int64_t size = 0;
  for (Buffer* buffer : order) {
    for (const Buffer* other : by_offset) {
      if (other->last_step < buffer->first_step || buffer->last_step < other->first_step) continue;
      if (buffer->offset + buffer->bytes <= other->offset) break;
      buffer->offset = std::max(buffer->offset, other->offset + other->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, buffer->offset, {}, &Buffer::offset), buffer);
    size = std::max(size, buffer->offset + buffer->bytes);
  }
  return size;
}

}  // namespace halyard
