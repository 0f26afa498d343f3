// The loops that oneDNN does not cover, each at the widest vectors that the processor has.
#pragma once

#include <cstdint>

#include "nn/graph.h"

namespace halyard::cpu {

// Over one example's `count` values. `in` may be `out`, and `gate` is null unless the Finish gates.
void ApplyFinish(const Finish& finish, uint64_t mask_key, const float* in, const float* gate, float* out,
                 int64_t count);

void BytesToFloats(const uint8_t* in, float* out, int64_t count);

void AddInto(const float* share, float* sum, int64_t count);

// Sums columns [begin, end) of a matrix into the same places of `sums`.
void SumColumns(const float* matrix, int64_t rows, int64_t columns, int64_t begin, int64_t end, float* sums);

// For one example. The large image is stored as [channel block][y][x][channel], which is the graph's order when
// `block` is the number of channels. The pooled image and `choices` are in the graph's order.
void MaxPool(const Window& window, int block, const float* x, float* y, uint16_t* choices);
void MaxPoolGradient(const Window& window, int block, const float* dy, const uint16_t* choices, float* dx);

}  // namespace halyard::cpu
