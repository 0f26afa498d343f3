#pragma once

#include <cstdint>

#include "tensor/layout.h"

namespace halyard {

// Writes the initial values of `part` of the flat buffer to `values`, which starts at part.begin and holds zeros.
// A value depends only on the seed, its variable's name and its index there.
void Initialize(const Layout& layout, int64_t seed, Range part, float* values);

}  // namespace halyard
