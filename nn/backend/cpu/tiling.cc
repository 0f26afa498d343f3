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
  // Batch normalization needs the whole batch after each convolution, which leaves no run of ops to tile.
  const bool normalizes = std::ranges::any_of(graph.ops, &Op::Is<op::BatchNorm>);
  for (const Op& op : graph.ops) {
    if (op.Is<op::Conv>() && !normalizes) {
      largest = std::max<int64_t>(largest, graph.tensors[op.out[0]].size * sizeof(float));
    }
  }
  tiles_ = Range{0, graph.rows}.Pieces(DivideUp<int64_t>(graph.rows, DivideUp(largest, kTileBytes * threads)));
}

bool Tiling::Covers(const Op& op) const {
  const Window* window = op.As<Window>();
  if (window == nullptr || tiles_.size() == 1) return false;
  // A pool goes with the convolution that wrote its input.
  const int64_t pixels = op.Convolves() ? window->y.out * window->x.out : window->y.in * window->x.in;
  return tiles_[0].size() * pixels >= kLeastPixels;
}

}  // namespace halyard::cpu
