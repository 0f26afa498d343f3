#pragma once

#include <cstdint>
#include <vector>

namespace halyard {

// Lays a program's buffers out in one allocation. Buffers that are never needed at the same time share memory,
// which also keeps a step's working set in the caches.
class ArenaPlan {
 public:
  // Returns the buffer's number, counting from 0.
  int Add(int64_t bytes);

  // Steps are numbered in the order that they run. A buffer lives from its first use to its last.
  void Use(int buffer, int step);

  // Gives each buffer its offset, and returns the size of the whole.
  int64_t Place();

  int64_t offset(int buffer) const { return buffers_[buffer].offset; }

 private:
  struct Buffer {
    int64_t bytes = 0;
    int first_step = INT32_MAX;
    int last_step = -1;
    int64_t offset = 0;
  };

  std::vector<Buffer> buffers_;
};

}  // namespace halyard
