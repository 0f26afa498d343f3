#include "nn/backend/cpu/tiling.h"

namespace halyard::cpu {
namespace {

// Of the largest image in a tile, for each thread.
constexpr int64_t kTileBytes = 5 << 19;
// With fewer, preparing a convolution's kernel for each tile costs more than the caches save.
constexpr int64_t kLeastPixels = 4096;

}  // namespace

Tiling::Tiling(const Graph& graph, int threads) {
  int64_t largest = 1;
  for (const Op& op : graph.ops) {
    if (op.Is<op::Conv>()) largest = std::max<int64_t>(largest, graph.tensors[op.out[0]].size * sizeof(float));
  }
  tiles_ = Range{0, graph.rows}.Pieces(DivideUp<int64_t>(graph.rows, DivideUp(largest, kTileBytes * threads)));
}

bool Tiling::Covers(const Op& op) const {
  const Window* window = op.As<Window>();
  if (window == nullptr || tiles_.size() == 1) return false;
  // A pool goes with the convolution that wrote its input.
  const bool pools = op.Is<op::MaxPool>() || op.Is<op::MaxPoolGradient>();
  const int64_t pixels = pools ? window->y.in * window->x.in : window->y.out * window->x.out;
  return tiles_[0].size() * pixels >= kLeastPixels;
}

}  // namespace halyard::cpu
