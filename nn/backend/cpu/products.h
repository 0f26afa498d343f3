// Matrix products for AVX2, where oneDNN reads operands as they lie and runs at half speed once a row takes 4 KiB, and
// cannot keep a recurrent kernel packed. A block of the right operand is packed into panels that stay in the second
// cache, and a few rows of the left one at a time pass over them. The order of each sum follows from the sizes alone.
#pragma once

#include <cstdint>

#include "nn/graph.h"

namespace halyard::cpu {

// False where oneDNN is to be used.
bool HasProductKernels();

inline constexpr int64_t kPanelColumns = 16;

// For each part.
inline constexpr int64_t kProductScratchFloats = 80 << 10;

struct ProductOperands {
  const float* a;
  // As PackRightOperand leaves it, if `packed`.
  const float* b;
  bool packed;
  // May be null.
  const float* bias;
  bool relu;
  float* c;
};

inline int64_t PackedFloats(const Product& size) { return size.in * DivideUp(size.out, kPanelColumns) * kPanelColumns; }

// For one matrix that serves many products.
void PackRightOperand(const op::Products& products, const float* b, float* packed);

// Computes one of `parts` disjoint parts of the results.
void MultiplyPart(const op::Products& products, const ProductOperands& operands, int part, int parts, float* scratch);

}  // namespace halyard::cpu
