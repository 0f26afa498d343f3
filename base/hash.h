// XXH3, whose values are the same in every release and on every machine, so they may be stored.
#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace halyard {

// Pass an earlier hash as `seed` to chain pieces.
uint64_t StableHash(absl::string_view bytes, uint64_t seed = 0);

// Sixteen digits.
std::string Hex(uint64_t value);

// Thirty-two hexadecimal digits that no other call, process or machine returns.
std::string UniqueId();

}  // namespace halyard
