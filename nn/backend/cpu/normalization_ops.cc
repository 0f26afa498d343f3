// Batch normalization: sums for each example, then a map for each channel, then the map applied. Examples are summed
// in order, so the number of threads changes nothing.
#include "nn/backend/cpu/compiler.h"
#include "nn/backend/cpu/kernels.h"
#include "nn/normalization_math.h"

namespace halyard::cpu {
namespace {

// The buffers of one pass. `dy` is absent in the forward one.
class Pass {
 public:
  Pass(StepList& steps, const ChannelLayout& layout, int rows, Place x, Place dy)
      : layout_(layout),
        rows_(rows),
        x_(x),
        dy_(dy),
        sums_(steps.NewBuffer(2 * rows * layout.channels * sizeof(float))),
        maps_(steps.NewBuffer(4 * layout.channels * sizeof(float))) {}

  std::vector<Place> Uses(Place other) const { return {x_, dy_, sums_, maps_, other}; }

  void SetMap(const Frame& frame, int channel, const ChannelMap& map) const {
    float* at = frame[maps_] + channel;
    for (const float value : {map.mean, map.x_scale, map.dy_scale, map.shift}) {
      *std::exchange(at, at + layout_.channels) = value;
    }
  }

  float FirstValue(const Frame& frame, int channel) const {
    return frame[x_][channel / layout_.block * layout_.block * layout_.pixels + channel % layout_.block];
  }

  // About the maps' means.
  void AddSums(StepList& steps) const {
    steps.AddLoop(Uses({}), rows_, rows_ * Width(), [*this](const Frame& frame, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < std::min<int64_t>(end, frame.batch.examples.size()); ++row) {
        SumChannels(layout_, frame[x_] + row * Width(), Dy(frame, row), frame[maps_],
                    frame[sums_] + 2 * row * layout_.channels);
      }
    });
  }

  std::pair<double, double> Totals(const Frame& frame, int channel) const {
    std::pair<double, double> totals;
    const float* sums = frame[sums_] + channel;
    for (size_t row = 0; row < frame.batch.examples.size(); ++row, sums += 2 * layout_.channels) {
      totals.first += sums[0];
      totals.second += sums[layout_.channels];
    }
    return totals;
  }

  // Rows beyond the batch become zero. Each example is finished while it is still in the cache.
  void AddMapping(StepList& steps, Place out, const PlacedFinish& finish) const {
    steps.AddLoop({x_, dy_, maps_, out, finish.addend, finish.gate}, rows_, rows_ * Width(),
                  [*this, out, finish](const Frame& frame, int64_t begin, int64_t end) {
                    const int64_t filled = std::clamp<int64_t>(frame.batch.examples.size(), begin, end);
                    for (int64_t row = begin; row < filled; ++row) {
                      MapChannels(layout_, frame[x_] + row * Width(), Dy(frame, row), frame[maps_],
                                  frame[out] + row * Width());
                      if (!finish.finish.DoesNothing()) finish.Apply(frame, 0, out, out, row * Width(), Width());
                    }
                    std::fill(frame[out] + filled * Width(), frame[out] + end * Width(), 0.0F);
                  });
  }

  // Sets the maps of a format's padding to zero, which keeps the padding so.
  void ClearMaps(const Frame& frame) const { std::fill_n(frame[maps_], 4 * layout_.channels, 0.0F); }

 private:
  int64_t Width() const { return layout_.pixels * layout_.channels; }
  const float* Dy(const Frame& frame, int64_t row) const { return dy_.exists() ? frame[dy_] + row * Width() : nullptr; }

  ChannelLayout layout_;
  int64_t rows_;
  Place x_, dy_, sums_, maps_;
};

float Or(const float* values, int channel, float absent) { return values != nullptr ? values[channel] : absent; }

}  // namespace

void Compiler::Add(const op::BatchNorm& norm, const Op& op) {
  const Stored x = Blocked(op.in[0], norm.channels);
  const int block = BlockOf(x, norm.channels);
  const Pass pass(steps_, {norm.pixels, RoundUp(norm.channels, block), block}, rows_, x.place, {});
  const Place gamma = Plain(op.in[1]), beta = Plain(op.in[2]), mean = Plain(op.in[3]), variance = Plain(op.in[4]);
  const Place notes = NewNotes(op.out[1]), dmean = Plain(op.out[2]), dvariance = Plain(op.out[3]);
  steps_.Add(pass.Uses({}), [=](const Frame& frame) {
    pass.ClearMaps(frame);
    for (int c = 0; c < norm.channels; ++c) pass.SetMap(frame, c, {.mean = pass.FirstValue(frame, c)});
  });
  if (dmean.exists()) pass.AddSums(steps_);
  steps_.Add(pass.Uses(notes), [=](const Frame& frame) {
    const int64_t rows = frame.batch.examples.size();
    for (int c = 0; c < norm.channels; ++c) {
      Moments& moments = reinterpret_cast<Moments*>(frame[notes])[c] = {frame[mean][c], frame[variance][c]};
      if (dmean.exists()) {
        const auto [sum, squares] = pass.Totals(frame, c);
        moments = MomentsOf<double>(pass.FirstValue(frame, c), sum, squares, rows * norm.pixels);
        const float share = rows * frame.batch.gradient_scale;
        frame[dmean][c] = MovingDelta(frame[mean][c], moments.mean, norm.momentum, share);
        frame[dvariance][c] = MovingDelta(frame[variance][c], moments.variance, norm.momentum, share);
      }
      pass.SetMap(frame, c, NormalizingMap(moments, norm.epsilon, Or(frame[gamma], c, 1), Or(frame[beta], c, 0)));
    }
  });
  pass.AddMapping(steps_, NewLike(op.out[0], x), TakeFinish(x.format));
}

void Compiler::Add(const op::BatchNormGradient& norm, const Op& op) {
  const Stored x = Blocked(op.in[1], norm.channels);
  const int block = BlockOf(x, norm.channels);
  const Place dy = dnn_.In(x.format, CopiesOf(op.in[0])).place;
  const Pass pass(steps_, {norm.pixels, RoundUp(norm.channels, block), block}, rows_, x.place, dy);
  const Place notes = Plain(op.in[2]), gamma = Plain(op.in[3]), dgamma = Plain(op.out[1]), dbeta = Plain(op.out[2]);
  steps_.Add(pass.Uses(notes), [=](const Frame& frame) {
    pass.ClearMaps(frame);
    for (int c = 0; c < norm.channels; ++c) {
      pass.SetMap(frame, c, {.mean = reinterpret_cast<Moments*>(frame[notes])[c].mean});
    }
  });
  pass.AddSums(steps_);
  steps_.Add(pass.Uses(notes), [=](const Frame& frame) {
    for (int c = 0; c < norm.channels; ++c) {
      const auto [sum, products] = pass.Totals(frame, c);
      float scale_gradient = 0;
      pass.SetMap(frame, c,
                  GradientMap(reinterpret_cast<Moments*>(frame[notes])[c], norm.epsilon, Or(frame[gamma], c, 1), sum,
                              products, frame.batch.examples.size() * norm.pixels, scale_gradient));
      if (dgamma.exists()) frame[dgamma][c] = scale_gradient;
      if (dbeta.exists()) frame[dbeta][c] = sum;
    }
  });
  pass.AddMapping(steps_, NewLike(op.out[0], x), TakeFinish(x.format));
}

}  // namespace halyard::cpu
