// What a *_fuzz.cc file defines. The halyard_fuzz rule makes two programs of it: a quick seeded test, and a libFuzzer
// target that runs for as long as it is let.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace halyard {

// Valid inputs to start from.
std::vector<std::string> FuzzSeeds();

// Feeds the input to the code under test, and states what must hold with EXPECT_*. Returns whether it was accepted.
bool Fuzz(absl::string_view input);

}  // namespace halyard
