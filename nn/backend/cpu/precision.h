#pragma once

namespace halyard {

enum class CpuPrecision {
  kFloat32,
  // Matrix products and direct convolutions round their inputs to bfloat16, and sum and store floats.
  kBfloat16,
};

}  // namespace halyard
