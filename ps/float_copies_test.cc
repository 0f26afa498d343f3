#include "ps/float_copies.h"

#include <hwy/targets.h>

#include <bit>
#include <cmath>

#include "base/random.h"
#include "base/testing.h"

namespace halyard {
namespace {

float Rounded(float value) {
  RoundToBfloat16({&value, 1}, &value, Stores::kCached);
  return value;
}

TEST(Bfloat16, RoundsToTheNearestEvenAndKeepsNan) {
  EXPECT_EQ(Rounded(1 + 0x1p-8F), 1);
  EXPECT_EQ(Rounded(1 + 0x1.01p-8F), 1 + 0x1p-7F);
  EXPECT_EQ(Rounded(-1 - 0x3p-8F), -1 - 0x1p-6F);
  EXPECT_TRUE(std::isnan(Rounded(std::bit_cast<float>(0xffffffff))));
  EXPECT_TRUE(std::isnan(Rounded(std::bit_cast<float>(0x7f800001))));
}

// The values' bytes at an odd address, as a payload may have them.
std::vector<std::byte> AfterOneByte(std::span<const float> values) {
  std::vector<std::byte> bytes(1 + values.size_bytes());
  std::ranges::copy(std::as_bytes(values), bytes.begin() + 1);
  return bytes;
}

void ExpectAllCopiesRight(int offset, int count, Stores stores) {
  SCOPED_TRACE(absl::StrCat(count, " values at ", offset));
  constexpr int kRoom = 100;
  constexpr float kUntouched = -7;
  std::vector<float> values(count), exact(kRoom, kUntouched), rounded = exact;
  for (int i = 0; i < count; ++i) {
    values[i] = exact[offset + i] = RandomUnit32(offset, i) - 0.5F;
    // Eight bits of precision.
    const float unit = std::exp2(std::logb(values[i]) - 7);
    rounded[offset + i] = std::nearbyint(values[i] / unit) * unit;
  }
  const auto after = [&](const auto& copy) {
    std::vector<float> room(kRoom, kUntouched);
    copy(std::span(room).subspan(offset, count));
    return room;
  };
  std::vector<std::byte> wire = AfterOneByte(values);
  EXPECT_EQ(after([&](std::span<float> to) { CopyFloats(wire.data() + 1, to, stores); }), exact);
  EXPECT_EQ(after([&](std::span<float> to) { RoundToBfloat16(values, to.data(), stores); }), rounded);
  NarrowToBfloat16(values, wire.data() + 1);
  EXPECT_EQ(after([&](std::span<float> to) { WidenFromBfloat16(wire.data() + 1, to, stores); }), rounded);
}

TEST(FloatCopies, FillExactlyTheirSpanAtAnyAlignmentAndVectorWidth) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (int offset = 0; offset <= 16; ++offset) {
      for (const int count : {0, 1, 7, 16, 33, 80}) {
        ExpectAllCopiesRight(offset, count, Stores::kCached);
        ExpectAllCopiesRight(offset, count, Stores::kPastCache);
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace
}  // namespace halyard
