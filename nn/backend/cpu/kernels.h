// The loops that oneDNN does not cover, each at the widest vectors that the processor has.
#pragma once

#include <cstdint>

#include "nn/graph.h"

namespace halyard::cpu {

// Over one example's `count` values. `in` may be `out`; `addend` and `gate` are null unless the Finish has them.
void ApplyFinish(const Finish& finish, uint64_t mask_key, const float* in, const float* addend, const float* gate,
                 float* out, int64_t count);

void BytesToFloats(const uint8_t* in, float* out, int64_t count);

// The functions of row_math.h, for one row.
void Softmax(const float* x, int width, float* y);
void SoftmaxGradient(const float* dy, const float* y, int width, float* dx);

// ScoreRow of loss_math.h.
void Loss(const Objective& objective, const LossRow& row);

// Lines [begin, end) of a portable op.
void RunLines(const PortableOp& op, const Operands<float>& operands, int64_t begin, int64_t end);

void AddInto(const float* share, float* sum, int64_t count);

// Sums columns [begin, end) of a matrix into the same places of `sums`.
void SumColumns(const float* matrix, int64_t rows, int64_t columns, int64_t begin, int64_t end, float* sums);

// For one example. The large image is stored as [channel block][y][x][channel], which is the graph's order when
// `block` is the number of channels. The pooled image and `choices` are in the graph's order.
void MaxPool(const Window& window, int block, const float* x, float* y, uint16_t* choices);
void MaxPoolGradient(const Window& window, int block, const float* dy, const uint16_t* choices, float* dx);

void AveragePool(const Window& window, int block, const float* x, float* y);
// Both images are in the graph's order.
void AveragePoolGradient(const Window& window, const float* dy, float* dx);

// One example, stored as [channel block][pixel][channel]. `channels` includes any padding.
struct ChannelLayout {
  int64_t pixels;
  int channels;
  int block;
};

// With u = x - means, writes each channel's sum of u and then of u * u or, given `dy`, of dy and then of dy * u.
// Null means are zeros.
void SumChannels(const ChannelLayout& layout, const float* x, const float* dy, const float* means, float* sums);

// `maps` has an array for each field of ChannelMap, in order. `dy` may be null.
void MapChannels(const ChannelLayout& layout, const float* x, const float* dy, const float* maps, float* out);

// For one example. `gates` comes with the recurrent product and leaves activated. `cell_before` may be `state`.
void LstmStep(int64_t units, const float* inputs, float* gates, const float* cell_before, float* cell, float* state);
void LstmStepGradient(int64_t units, const float* gates, const float* cell_before, const float* cell,
                      const float* dstate, float* dcell, float* dgates);

}  // namespace halyard::cpu
