#include "tensor/key.h"

#include <set>

#include "base/testing.h"

namespace halyard {
namespace {

TEST(Key, KeepsEveryNumberAndShortStringApartAndSpellsItAgain) {
  std::set<Key> keys = {Key()};
  for (const int column : {0, 1, kMostKeyColumns - 1}) {
    for (const char* id : {"0", "-0", "00", "7", "007", "+7", "-1", "18446744073709551615", "-9223372036854775808",
                           "9223372036854775808", "", "a", "68fd1e64", "tenletters", "tenletterz", "é"}) {
      const Key key = Key::OfText(column, id);
      EXPECT_TRUE(keys.insert(key).second) << id;
      EXPECT_EQ(key.Spelling(), id);
      EXPECT_EQ(key.column(), column);
      EXPECT_EQ(Key::FromParts(key.tag, key.id()), key);
    }
  }
  EXPECT_EQ(Key::OfText(3, "-5"), Key::OfSigned(3, -5));
  EXPECT_EQ(Key::OfSigned(3, 5), Key::OfUnsigned(3, 5));
  for (const absl::string_view id : {absl::string_view("a\0", 2), {"18446744073709551616"}, {"elevenbytes"}}) {
    EXPECT_TRUE(keys.insert(Key::OfText(0, id)).second);
    EXPECT_EQ(Key::OfText(0, id).kind(), Key::Kind::kHashedText);
  }
}

// Checkpoints hold these.
TEST(Key, HasTheBitsThatItAlwaysHad) {
  EXPECT_EQ(Key::OfText(2, "42"), (Key{0x7bce2d70, 0xb94b1f8e, 0x40020000}));
  EXPECT_EQ(Key::OfText(0, "user:someone@example.com"), (Key{0x63d2bffc, 0x7ae9d090, 0xc0008fab}));
}

TEST(Key, SpreadsRegularIdsEvenlyOverShardsAndTheirPartitions) {
  for (const uint64_t stride : {uint64_t{1}, uint64_t{7}, uint64_t{1} << 16, uint64_t{1} << 32, uint64_t{1} << 46}) {
    int counts[7][3] = {};
    for (uint64_t i = 0; i < 210'000; ++i) {
      const Key key = Key::OfUnsigned(0, i * stride);
      ++counts[key.ShardAmong(7)][key.PartitionAmong(3)];
    }
    EXPECT_THAT(counts, testing::Each(testing::Each(testing::AllOf(testing::Gt(9500), testing::Lt(10'500))))) << stride;
  }
}

}  // namespace
}  // namespace halyard
