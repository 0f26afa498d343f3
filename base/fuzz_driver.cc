#include "absl/strings/escaping.h"
#include "base/fuzzing.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/testing.h"

namespace halyard {
namespace {

constexpr int kMutants = 1500;

// What tends to sit at the limits of text and binary formats.
const std::string kTokens[] = {"0",
                               "-1",
                               "1e999",
                               "2147483648",
                               "99999999999999999999",
                               "null",
                               "[",
                               "{",
                               "\"",
                               ",",
                               "\n",
                               "\r\n",
                               "\xef\xbb\xbf",
                               "\xff\xff\xff\x7f",
                               "\xff\xff\xff\xff",
                               "\x80",
                               std::string(4, 0)};

std::string Mutated(std::string input, uint64_t key) {
  int draws = 0;
  const auto below = [&](size_t bound) { return RandomBits(key, draws++) % bound; };
  for (int changes = 1 + below(3); changes > 0; --changes) {
    const size_t at = below(input.size() + 1);
    const size_t length = 1 + below(1 + below(16));
    const std::string& token = kTokens[below(std::size(kTokens))];
    switch (below(8)) {
      case 0:
        input.resize(at);
        break;
      case 1:
        input.erase(at, length);
        break;
      case 2:
        input.insert(at, input.substr(below(input.size() + 1), length));
        break;
      case 3:
        input.insert(at, token);
        break;
      case 4:
        input.replace(at, token.size(), token);
        break;
      case 5:
        input.insert(at, Hex(RandomBits(key, draws++)).substr(0, 4));
        break;
      default:
        input.replace(at, 1, 1, static_cast<char>(below(256)));
    }
  }
  return input;
}

TEST(Fuzz, SeedsAreAcceptedAndTheirMutantsBreakNothing) {
  const std::vector<std::string> seeds = FuzzSeeds();
  for (const std::string& seed : seeds) ASSERT_TRUE(Fuzz(seed)) << absl::CEscape(seed);
  int refused = 0;
  for (int mutant = 0; mutant < kMutants; ++mutant) {
    const std::string input = Mutated(seeds[mutant % seeds.size()], RandomBits(0, mutant));
    refused += !Fuzz(input);
    ASSERT_FALSE(HasFailure()) << absl::CEscape(input);
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace halyard
