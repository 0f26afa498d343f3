#include "nn/metrics.h"
#include "worker/devices.h"
#include "worker/replica.h"

namespace halyard {
namespace {

class LinkedReplica : public Replica {
 public:
  explicit LinkedReplica(const proto::Command::CreateReplica& spec)
      : Replica(spec), client_(spec.sharding(), spec.index()), slot_score_(ScoreSize(spec.job().model())) {}

  absl::StatusOr<Score> Train(const proto::Command::Train& lease) override {
    Score total;
    RETURN_IF_ERROR(spec_.sharding().async() ? TrainAsync(lease, total) : TrainSync(lease, total));
    return total;
  }

  void Cancel() override {
    Replica::Cancel();
    client_.Cancel();
  }

 private:
  absl::Status Compile(const LinkContext& links, const Model& training) override {
    RETURN_IF_ERROR(client_.Connect(links));
    if (spec_.has_gpu()) {
      ASSIGN_OR_RETURN(std::unique_ptr<GpuDevice> gpu, OpenGpu(spec_));
      pins_ = {gpu->Pin(client_.variables(), Range{0, training.layout.size()}.bytes(), /*read_only=*/true),
               gpu->Pin(client_.gradients_memory().data(), client_.gradients_memory().bytes(), /*read_only=*/false)};
      device_ = std::move(gpu);
    } else {
      ASSIGN_OR_RETURN(device_, OpenCpu(spec_.job()));
    }
    ASSIGN_OR_RETURN(training_, device_->Compile(training.graph, feed_.TrainingExamples()));
    return absl::OkStatus();
  }

  // Computes and stages one slot's gradient. After an error it is never marked, so no shard applies it.
  absl::Status RunSlot(const proto::Command::Train& lease, int64_t step, const Batch& slot, int buffer, Score& total) {
    slot_score_.Clear();
    RETURN_IF_ERROR(training_->Run(
        slot, client_.variables(), client_.gradients(buffer), [&](int64_t from) { client_.Stage(buffer, from); },
        slot_score_));
    return Count(lease, step, slot_score_, total);
  }

  absl::Status TrainSync(const proto::Command::Train& lease, Score& total) {
    for (int64_t step = lease.begin(); step < lease.end(); ++step) {
      RETURN_IF_ERROR(client_.Pull(step));
      int buffer = 0;
      for (; buffer < client_.buffers(); ++buffer) {
        ASSIGN_OR_RETURN(const Batch slot, feed_.Slot(step, spec_.index() + buffer * spec_.sharding().replicas()));
        if (slot.examples.empty()) break;
        RETURN_IF_ERROR(RunSlot(lease, step, slot, buffer, total));
      }
      RETURN_IF_ERROR(client_.Commit(step, buffer));
    }
    return client_.Pull(lease.end());
  }

  absl::Status TrainAsync(const proto::Command::Train& lease, Score& total) {
    while (true) {
      ASSIGN_OR_RETURN(const int64_t step, client_.Admit(lease.end()));
      if (step == kNoBatch) return absl::OkStatus();
      RETURN_IF_ERROR(client_.Pull(lease.begin()));
      ASSIGN_OR_RETURN(const Batch batch, feed_.Slot(step, 0));
      RETURN_IF_ERROR(RunSlot(lease, step, batch, 0, total));
      RETURN_IF_ERROR(client_.Commit(step, 1));
    }
  }

  absl::StatusOr<Score> ScoreExamples(int64_t step, bool test, Range examples) override {
    std::unique_ptr<Program>& evaluation = evaluations_[test];
    if (!evaluation) {
      ASSIGN_OR_RETURN(const Model model, EvaluationModel(test));
      ASSIGN_OR_RETURN(evaluation, device_->Compile(model.graph, feed_.HeldOutExamples(test)));
    }
    RETURN_IF_ERROR(client_.Pull(step));
    Score total(slot_score_.sums.size());
    for (int64_t first = examples.begin; first < examples.end; first += evaluation_rows_) {
      RETURN_IF_ERROR(CheckCancelled());
      ASSIGN_OR_RETURN(const Batch batch, feed_.HeldOutBatch(test, first, examples.end));
      RETURN_IF_ERROR(evaluation->Run(batch, client_.variables(), nullptr, [](int64_t) {}, total));
    }
    return total;
  }

  ParameterClient client_;
  Score slot_score_;
  std::vector<std::shared_ptr<void>> pins_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Program> training_;
  // For the validation and the test set.
  std::unique_ptr<Program> evaluations_[2];
};

}  // namespace

std::unique_ptr<Replica> Replica::NewLinked(const proto::Command::CreateReplica& spec) {
  return std::make_unique<LinkedReplica>(spec);
}

}  // namespace halyard
