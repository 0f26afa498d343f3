#include "chief/runs/histograms.h"

#include "base/trace.h"

namespace halyard {
namespace {

// A larger variable is sampled in evenly spaced stretches.
constexpr int64_t kStretches = 8;
constexpr int64_t kStretchFloats = 1 << 14;
constexpr int64_t kMostFloats = kStretches * kStretchFloats;

constexpr double kSecondsPerVariable = 200e-6;
constexpr double kSecondsPerFloat = 10e-9;
constexpr double kRunSecondsPerOwnSecond = 100;
constexpr double kLeastShareOfRunBetween = 0.02;

std::vector<Range> SampleOf(Range variable) {
  if (variable.size() <= kMostFloats) return {variable};
  std::vector<Range> stretches(kStretches);
  for (int64_t i = 0; i < kStretches; ++i) {
    const int64_t begin = variable.begin + (variable.size() - kStretchFloats) * i / (kStretches - 1);
    stretches[i] = {begin, begin + kStretchFloats};
  }
  return stretches;
}

}  // namespace

Histograms::Histograms(const Layout& layout, int64_t step) : layout_(layout), written_step_(step) {
  for (int i = 0; i < layout.variables().size(); ++i) {
    seconds_ += kSecondsPerVariable + kSecondsPerFloat * std::min(layout.range(i).size(), kMostFloats);
  }
}

bool Histograms::IsDue(double run_seconds) const {
  return since_written_.Seconds() >=
         std::max(kRunSecondsPerOwnSecond * seconds_, kLeastShareOfRunBetween * run_seconds);
}

absl::Status Histograms::Write(const ShardSet& shards, int64_t step, EventFile& events) {
  if (std::exchange(written_step_, step) == step) return absl::OkStatus();
  const ScopedSpan span("histograms");
  const Stopwatch writing;
  std::vector<float> sample;
  for (int i = 0; i < layout_.variables().size(); ++i) {
    // A table has no place in the flat buffer.
    if (layout_.range(i).size() == 0) continue;
    sample.clear();
    for (const Range stretch : SampleOf(layout_.range(i))) {
      sample.resize(sample.size() + stretch.size());
      RETURN_IF_ERROR(
          shards.Read(/*plane=*/0, stretch, /*from_snapshot=*/false, sample.data() + sample.size() - stretch.size()));
    }
    RETURN_IF_ERROR(events.AddHistogram(step, layout_.variables()[i].name(), sample, layout_.range(i).size()));
  }
  seconds_ = writing.Seconds();
  since_written_.Restart();
  return absl::OkStatus();
}

}  // namespace halyard
