#include "nn/backend/cuda/round_graph.h"
#include "nn/backend/cuda/trainers.h"
#include "nn/backend/cuda/update_kernels.h"

namespace halyard::cuda {
namespace {

// Enough that the card never waits for the host, and few enough that a divergence is soon seen.
constexpr int kRoundsAtOnce = 64;

std::vector<DevicePiece> DevicePieces(const UpdatePlan& plan) {
  std::vector<DevicePiece> pieces;
  for (const UpdatePlan::Piece& piece : plan.pieces()) {
    // Range::Pieces would link in messages that the program has, and protobuf aborts at a second copy.
    for (int64_t at = piece.range.begin; at < piece.range.end; at += kMostPieceFloats) {
      const int size = std::min<int64_t>(kMostPieceFloats, piece.range.end - at);
      pieces.push_back({at, size, piece.variable, piece.trained, piece.decays});
    }
  }
  return pieces;
}

class Resident : public ResidentTrainer {
 public:
  Resident(Card& card, GpuPrecision precision, const ResidentSpec& spec)
      : ordinal_(card.ordinal()),
        variables_(spec.size, precision),
        state_(StatePlanesOf(spec.rule) * spec.size * sizeof(float)) {
    const std::vector<DevicePiece> pieces = DevicePieces(spec.plan);
    pieces_ = DeviceMemory(pieces.size() * sizeof(DevicePiece));
    CopyNow(pieces_.get(), pieces.data(), pieces.size() * sizeof(DevicePiece));
    squares_ = DeviceMemory(spec.plan.scales() > 0 ? spec.lanes * pieces.size() * sizeof(double) : 0);
    scales_ = DeviceMemory(spec.lanes * spec.plan.scales() * sizeof(float));
    update_ = {.planes = {variables_.values.get<float>()},
               .rounded = variables_.rounded.get(),
               .size = spec.size,
               .lanes = spec.lanes,
               .async = spec.async,
               .pieces = pieces_.get<DevicePiece>(),
               .piece_count = static_cast<int>(pieces.size()),
               .variables = spec.plan.scales(),
               .norm = spec.plan.norm(),
               .norm_is_joint = spec.plan.norm_is_joint(),
               .squares = squares_.get<double>(),
               .scales = scales_.get<float>()};
    for (int plane = 1; plane <= StatePlanesOf(spec.rule); ++plane) {
      update_.planes[plane] = state_.get<float>() + (plane - 1) * spec.size;
    }
    const auto update = [&](const Launch& launch, const float* gradients, int64_t begin, int64_t end) {
      update_.gradients = gradients;
      const auto piece_at = [&](int64_t at) {
        return std::ranges::lower_bound(pieces, at, {}, &DevicePiece::begin) - pieces.begin();
      };
      if (update_.variables == 0) {
        Update(launch, spec.rule, update_, piece_at(begin), piece_at(end));
      } else if (begin == 0 && end > 0) {
        FindScales(launch, update_);
        Update(launch, spec.rule, update_, 0, pieces.size());
      }
    };
    training_ = std::make_unique<RoundGraph>(card, precision, spec.training, spec.training_examples, variables_,
                                             RoundGraph::Options{spec.lanes, kRoundsAtOnce, update});
    if (spec.evaluation == nullptr) return;
    evaluation_ = std::make_unique<RoundGraph>(card, precision, *spec.evaluation, *spec.evaluation_examples, variables_,
                                               RoundGraph::Options{1, kRoundsAtOnce});
  }

  absl::Status Write(int plane, int64_t begin, std::span<const float> values) override {
    ASSIGN_OR_RETURN(float* held, Locate(plane, begin, values.size()));
    rounded_is_stale_ = variables_.rounded.get() != nullptr;
    return Guard(ordinal_, [&] { CopyNow(held, values.data(), values.size_bytes()); });
  }

  absl::Status Read(int plane, int64_t begin, std::span<float> values) override {
    ASSIGN_OR_RETURN(const float* held, Locate(plane, begin, values.size()));
    return Guard(ordinal_, [&] { CopyNow(values.data(), held, values.size_bytes()); });
  }

  absl::Status Train(int64_t rounds, WorkSource source, ScoreSink sink) override {
    return Run(*training_, rounds, source, sink);
  }

  absl::Status Evaluate(int64_t rounds, WorkSource source, ScoreSink sink) override {
    return evaluation_ ? Run(*evaluation_, rounds, source, sink) : Failure("there is no validation data");
  }

 private:
  absl::StatusOr<float*> Locate(int plane, int64_t begin, int64_t count) const {
    if (plane < 0 || plane > kMaxStatePlanes || update_.planes[plane] == nullptr || begin < 0 ||
        begin > variables_.size - count) {
      return Failure("this shard does not hold that state");
    }
    return update_.planes[plane] + begin;
  }

  absl::Status Run(RoundGraph& graph, int64_t rounds, WorkSource source, ScoreSink sink) {
    absl::Status status;
    RETURN_IF_ERROR(Guard(ordinal_, [&] {
      if (std::exchange(rounded_is_stale_, false)) {
        RoundToBfloat16(graph.stream(), update_.planes[0], update_.rounded, variables_.size);
      }
      status = graph.Run(rounds, source, sink);
    }));
    return status;
  }

  const int ordinal_;
  const DeviceVariables variables_;
  const DeviceMemory state_;
  DeviceMemory pieces_;
  DeviceMemory squares_;
  DeviceMemory scales_;
  UpdateOperands update_;
  bool rounded_is_stale_ = false;
  std::unique_ptr<RoundGraph> training_;
  std::unique_ptr<RoundGraph> evaluation_;
};

}  // namespace

std::unique_ptr<ResidentTrainer> NewResidentTrainer(Card& card, GpuPrecision precision, const ResidentSpec& spec) {
  return std::make_unique<Resident>(card, precision, spec);
}

}  // namespace halyard::cuda
