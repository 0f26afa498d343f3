#include "base/hash.h"

#include <xxhash.h>

#include <random>

#include "absl/strings/str_cat.h"

namespace halyard {

uint64_t StableHash(absl::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string Hex(uint64_t value) { return absl::StrCat(absl::Hex(value, absl::kZeroPad16)); }

std::string UniqueId() {
  std::random_device entropy("/dev/urandom");
  std::uniform_int_distribution<uint64_t> bits;
  return Hex(bits(entropy)) + Hex(bits(entropy));
}

}  // namespace halyard
