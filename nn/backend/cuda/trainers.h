// The two ways to train on a card. Create them under Guard.
#pragma once

#include "nn/backend/cuda/card.h"

namespace halyard::cuda {

// Variables come from the host before each run, and gradients go back while the backward pass goes on.
std::unique_ptr<Program> NewProgram(Card& card, GpuPrecision precision, const Graph& graph, const Examples& examples);

std::unique_ptr<ResidentTrainer> NewResidentTrainer(Card& card, GpuPrecision precision, const ResidentSpec& spec);

}  // namespace halyard::cuda
