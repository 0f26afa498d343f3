#include "base/phases.h"
#include "worker/devices.h"
#include "worker/lease_walk.h"
#include "worker/replica.h"
#include "worker/row_source.h"

namespace halyard {
namespace {

class LinkedReplica : public Replica {
 public:
  explicit LinkedReplica(const proto::Command::CreateReplica& spec)
      : Replica(spec), client_(spec.sharding(), spec.index()) {}

  std::optional<int> failed_shard() const override { return client_.failed_shard(); }

  void Cancel() override {
    Replica::Cancel();
    client_.Cancel();
  }

 private:
  absl::Status Compile(const LinkContext& links, const Model& training) override {
    RETURN_IF_ERROR(client_.Connect(links, training.layout, spec_.job().optimizer()));
    if (spec_.has_gpu()) {
      ASSIGN_OR_RETURN(std::unique_ptr<GpuDevice> gpu, OpenGpu(spec_));
      pins_ = {gpu->Pin(client_.variables(), Range{0, FlatFloats(spec_.sharding())}.bytes(), /*read_only=*/true),
               gpu->Pin(client_.gradients_memory().data(), client_.gradients_memory().size(), /*read_only=*/false)};
      device_ = std::move(gpu);
    } else {
      ASSIGN_OR_RETURN(device_, OpenCpu(spec_.job()));
    }
    ASSIGN_OR_RETURN(training_, device_->Compile(training.graph, feed_.TrainingExamples()));
    if (training.lookups.empty()) return absl::OkStatus();
    training_source_.emplace(client_, training, feed_.originals(), [this](int64_t number, std::vector<uint32_t>& rows) {
      feed_.RowsOfSlot(number / slots_per_step_, number % slots_per_step_, rows);
    });
    return absl::OkStatus();
  }

  // Counts all steps' slots.
  int64_t NumberOf(int64_t step, int slot) const { return step * slots_per_step_ + slot; }

  absl::StatusOr<Score> TrainSteps(const proto::Command::Train& lease) override {
    const auto prepare = [&](int64_t step) {
      if (training_source_) training_source_->Prepare(NumberOf(step, spec_.index()));
    };
    for (LeaseWalk walk(client_, feed_.schedule(), lease);;) {
      ASSIGN_OR_RETURN(const bool more, walk.Next(prepare));
      if (!more) return Score();
      RETURN_IF_ERROR(RunSlot(walk.step(), walk.slot(), walk.buffer(), walk.score()));
    }
  }

  absl::Status RunSlot(int64_t step, int slot, int buffer, Score& score) {
    const Batch batch = feed_.Slot(step, slot);
    // Async replicas take batches about in turn, so each batch is fetched ahead by the one before it in its turn.
    const int64_t later = step + (spec_.sharding().async() ? spec_.sharding().replicas() : 1);
    if (training_source_)
      RETURN_IF_ERROR(training_source_->Lookup(buffer, NumberOf(step, slot), NumberOf(later, slot)));
    EnterPhase(Phase::kCompute);
    const auto stage = [&](int64_t from) { client_.Stage(buffer, from); };
    RETURN_IF_ERROR(training_->Run(batch, client_.variables(), client_.gradients(buffer), stage, score));
    RETURN_IF_ERROR(CheckStep(step, score));
    if (training_source_) training_source_->StageGradients(buffer);
    return absl::OkStatus();
  }

  absl::StatusOr<Score> ScoreExamples(int64_t step, Range examples) override {
    if (!evaluation_) {
      ASSIGN_OR_RETURN(const Model model, EvaluationModel());
      ASSIGN_OR_RETURN(evaluation_, device_->Compile(model.graph, feed_.HeldOutExamples()));
      if (training_source_) {
        evaluation_source_.emplace(
            client_, model, feed_.HeldOutExamples(),
            [this](int64_t first, std::vector<uint32_t>& rows) { feed_.RowsOfHeldOut(first, rows); });
      }
    }
    RETURN_IF_ERROR(client_.PullExactly(step));
    Score total(spec_.sharding().sums());
    for (int64_t first = examples.begin; first < examples.end; first += evaluation_rows_) {
      RETURN_IF_ERROR(CheckCancelled());
      const Batch batch = feed_.HeldOutBatch(first, examples.end);
      if (evaluation_source_) RETURN_IF_ERROR(evaluation_source_->Lookup(0, first, first + evaluation_rows_));
      RETURN_IF_ERROR(evaluation_->Run(batch, client_.variables(), nullptr, [](int64_t) {}, total));
    }
    return total;
  }

  ParameterClient client_;
  std::vector<std::shared_ptr<void>> pins_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Program> training_;
  std::unique_ptr<Program> evaluation_;
  // For a model with tables.
  std::optional<RowSource> training_source_;
  std::optional<RowSource> evaluation_source_;
};

}  // namespace

std::unique_ptr<Replica> Replica::NewLinked(const proto::Command::CreateReplica& spec) {
  return std::make_unique<LinkedReplica>(spec);
}

}  // namespace halyard
