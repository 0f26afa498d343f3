// The optimizer's step on the card. Each function only launches, and `launch.batch` is the first lane's.
#pragma once

#include "nn/backend/cuda/kernels.h"

namespace halyard::cuda {

// An UpdatePlan's piece, or a part of one.
struct DevicePiece {
  int64_t begin;
  int size;
  int variable;
  bool trained;
  bool decays;
};

// So that a thread updates four values.
inline constexpr int kMostPieceFloats = 1024;

struct UpdateOperands {
  float* planes[1 + kMaxStatePlanes];
  // The variables as bfloat16, or null.
  void* rounded;
  // Each lane's follow the last's, `size` floats later.
  const float* gradients;
  int64_t size;
  int lanes;
  bool async;
  // In order. Positions and sizes are multiples of 4.
  const DevicePiece* pieces;
  int piece_count;

  // For clipping by norm; without it `variables` is 0. The arrays have a row for each lane, of which sync mode uses
  // one.
  int variables;
  double norm;
  bool norm_is_joint;
  double* squares;
  float* scales;
};

// Fills in the scales. It needs all of the gradients.
void FindScales(const Launch& launch, const UpdateOperands& operands);

void Update(const Launch& launch, RuleKind kind, const UpdateOperands& operands, int first_piece, int end_piece);

}  // namespace halyard::cuda
