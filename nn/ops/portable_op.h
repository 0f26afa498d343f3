// The ops that are written once for every back end. To add one, write its struct and name it here.
#pragma once

#include <variant>

#include "nn/ops/activation_ops.h"
#include "nn/ops/embedding_ops.h"
#include "nn/ops/gru_ops.h"
#include "nn/ops/interaction_ops.h"
#include "nn/ops/normalization_ops.h"
#include "nn/ops/penalty_ops.h"
#include "nn/ops/sequence_ops.h"
#include "nn/ops/shape_ops.h"

namespace halyard {

using PortableOp =
    std::variant<op::Activate, op::Embed, op::EmbedGradient, op::GruStep, op::GruStepGradient, op::LayerNorm,
                 op::LayerNormGradient, op::FrozenNormGradient, op::Penalty, op::PenaltyGradient, op::FindSteps,
                 op::KeepSteps, op::MaskScores, op::AverageSteps, op::AverageStepsGradient, op::MaxOfSteps,
                 op::MaxOfStepsGradient, op::Join, op::SwapAxes, op::LoadVectors, op::LoadVectorsGradient,
                 op::SumOfPairs, op::SumOfPairsGradient, op::LowerTriangle, op::Mirror>;

inline Lines LinesOf(const PortableOp& op) {
  return std::visit([](const Lines& lines) { return lines; }, op);
}

}  // namespace halyard
