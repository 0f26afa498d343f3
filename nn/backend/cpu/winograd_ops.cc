// The convolutions that run on the kernels of winograd.h.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"

namespace halyard::cpu {
namespace {

// Calls visit(part, first tile, end tile) for each thread's part of the tiles.
template <typename Visit>
void AddTileRuns(StepList& steps, const Winograd& conv, const std::vector<Place>& uses, const Visit& visit) {
  const int64_t parts = steps.threads(), tiles = conv.tiles();
  steps.AddParts(uses, tiles * conv.kernel_floats() / 64, [=](const Frame& frame, int part) {
    visit(frame, part, tiles * part / parts, tiles * (part + 1) / parts);
  });
}

}  // namespace

bool Compiler::SuitsWinograd(const Window& w) const {
  // The transformed kernel is four times as large. With many channels, or too few tiles to share its making, that uses
  // up the lead over oneDNN: later where narrow vectors make arithmetic the dearer part.
  const int block = WinogradBlock();
  const int64_t most_channel_pairs = block == 16 ? 128 * 256 : 512 * 512;
  const Winograd conv = {rows_, w};
  return block > 0 && w.groups == 1 && w.y.size == 3 && w.x.size == 3 && w.y.stride == 1 && w.x.stride == 1 &&
         w.in_channels % block == 0 && w.out_channels % block == 0 && conv.channel_pairs() <= most_channel_pairs &&
         std::min(w.y.out, w.x.out) >= 3 && (!conv.IsWide() || conv.tiles() >= Winograd::kShortestRun);
}

void Compiler::AddWinograd(const Winograd& conv, bool backward, const Op& op) {
  const Window& w = conv.window;
  const Format format = BlockedFormat(rows_, w.y.out, w.x.out, w.out_channels, WinogradBlock());
  const Place x =
      dnn_.In(BlockedFormat(rows_, w.y.in, w.x.in, w.in_channels, WinogradBlock()), CopiesOf(op.in[0])).place;
  const Place kernel = Plain(op.in[1]), bias = backward ? Place() : Plain(op.in[2]);
  const Place transformed = NewFloats(conv.kernel_floats()),
              scratch = NewFloats(steps_.threads() * conv.scratch_floats());
  const PlacedFinish finish = TakeFinish(format, !finish_.Rescales());
  const Place y = NewLike(op.out[0], {.format = format, .floats = rows_ * WidthOf(op.out[0])});
  steps_.Add({transformed},
             [=](const Frame& frame) { TransformKernel(conv, backward, frame[kernel], frame[transformed]); });
  AddTileRuns(steps_, conv, {x, transformed, scratch, finish.addend, finish.gate, y},
              [=](const Frame& frame, int64_t part, int64_t begin, int64_t end) {
                ConvolveTiles(conv, begin, end, frame[x], frame[transformed],
                              {frame[bias], frame[finish.addend], finish.finish.relu, frame[finish.gate]},
                              frame[scratch] + part * conv.scratch_floats(), frame[y]);
              });
}

void Compiler::AddWinogradKernelGradient(const Winograd& conv, const Op& op, Place dkernel, Place dbias) {
  const Window& w = conv.window;
  const int block = WinogradBlock(), parts = steps_.threads();
  const Place x = dnn_.In(BlockedFormat(rows_, w.y.in, w.x.in, w.in_channels, block), CopiesOf(op.in[0])).place;
  const Place dy = dnn_.In(BlockedFormat(rows_, w.y.out, w.x.out, w.out_channels, block), CopiesOf(op.in[1])).place;
  const Place shares = NewFloats(parts * conv.kernel_floats()), scratch = NewFloats(parts * conv.scratch_floats());
  AddTileRuns(steps_, conv, {x, dy, shares, scratch},
              [=](const Frame& frame, int64_t part, int64_t begin, int64_t end) {
                CorrelateTiles(conv, begin, end, frame[x], frame[dy], frame[scratch] + part * conv.scratch_floats(),
                               frame[shares] + part * conv.kernel_floats());
              });
  steps_.Add({shares, dkernel},
             [=](const Frame& frame) { UntransformKernelGradient(conv, frame[shares], parts, frame[dkernel]); });
  if (!dbias.exists()) return;
  const ChannelLayout layout = {int64_t{w.y.out} * w.x.out, w.out_channels, block};
  const int64_t rows = rows_, width = layout.pixels * layout.channels;
  const Place sums = NewFloats(rows * 2 * layout.channels);
  steps_.AddLoop({dy, sums}, rows, rows * width, [=](const Frame& frame, int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      SumChannels(layout, frame[dy] + row * width, nullptr, nullptr, frame[sums] + row * 2 * layout.channels);
    }
  });
  steps_.Add({sums, dbias}, [=](const Frame& frame) {
    SumColumns(frame[sums], rows, 2 * layout.channels, 0, layout.channels, frame[dbias]);
  });
}

}  // namespace halyard::cpu
