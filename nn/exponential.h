#pragma once

#include <cstdint>
#include <cstring>

#include "base/portable.h"

namespace halyard {

// exp(x) to about two units in the last place, for |x| up to 80, beyond which it levels off. Unlike the library's,
// it vectorizes.
HALYARD_PORTABLE float BoundedExp(float x) {
  x = x < -80 ? -80 : x;
  x = x > 80 ? 80 : x;
  // Adding 1.5 * 2^23 rounds x / ln 2 to a whole number, and leaves that number in the low bits.
  constexpr float kRounder = 12582912;
  const float rounded = x * 1.44269504F + kRounder;
  const float whole = rounded - kRounder;
  const float r = x - whole * 0.693359375F + whole * 2.12194440e-4F;
  uint32_t bits = 0;
  memcpy(&bits, &rounded, sizeof bits);
  bits = (bits + 127) << 23;
  float power = 0;
  memcpy(&power, &bits, sizeof power);
  return power *
         (1 + r * (1 + r * (1.0F / 2 + r * (1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)))))));
}

}  // namespace halyard
