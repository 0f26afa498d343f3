#include <sys/mman.h>

#include "base/testing.h"
#include "tensor/layout.h"
#include "tensor/memory.h"
#include "tensor/shape.h"

namespace halyard {
namespace {

Layout LayoutOf(const Shape& sizes) {
  Layout layout;
  for (const int64_t size : sizes) {
    proto::Variable variable;
    variable.add_shape(size);
    layout.Add(variable);
  }
  return layout;
}

TEST(Shape, AHugeCountDoesNotWrap) { EXPECT_GT(ElementCount(Shape{1L << 32, 1L << 32, 1L << 32}), kMaxElements); }

TEST(Layout, ShardsTileTheBufferInWholeBlocks) {
  const Layout layout = LayoutOf({200704, 256, 2560, 10});
  EXPECT_EQ(layout.parameter_count(), 203530);
  for (int max_shards = 1; max_shards < 20; ++max_shards) {
    const std::vector<Range> shards = layout.Partition(max_shards, 1);
    EXPECT_EQ(shards.size(), std::min(max_shards, 13));
    int64_t at = 0;
    for (const Range& shard : shards) {
      EXPECT_EQ(shard.begin, at);
      EXPECT_EQ(shard.begin % kBlockFloats, 0);
      EXPECT_GT(shard.size(), 0);
      at = shard.end;
    }
    EXPECT_EQ(at, layout.size());
  }
}

TEST(Layout, ASmallModelStaysOnFewShards) {
  EXPECT_EQ(LayoutOf({784 * 128}).Partition(4, 262144).size(), 2);
  EXPECT_EQ(LayoutOf({100, 10}).Partition(4, 262144).size(), 1);
}

TEST(Segment, ReadersSeeWritesButCannotWriteOrOverrun) {
  const Segment segment = Segment::Create(kPageBytes).value();
  Mapping buffer = Mapping::Allocate(2 * kPageBytes).value();
  ASSERT_OK(buffer.Overlay(kPageBytes, segment.descriptor(), kPageBytes));
  segment.memory().data<float>()[3] = 7;
  EXPECT_EQ(buffer.data<float>(kPageBytes)[3], 7);
  EXPECT_EQ(mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, segment.descriptor().get(), 0), MAP_FAILED);
  EXPECT_FALSE(Mapping::View(segment.descriptor(), kPageBytes, 1).ok());
}

}  // namespace
}  // namespace halyard
