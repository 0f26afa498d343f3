#include "base/phases.h"
#include "optim/initializer.h"
#include "optim/optimizer.h"
#include "worker/devices.h"
#include "worker/replica.h"

namespace halyard {
namespace {

// In sync mode a round is a step, with a lane for each slot. In async mode it is a step for each lane, all from the
// same variables, so a step's staleness is its lane's number.
class ResidentReplica : public Replica, private ShardState {
 public:
  explicit ResidentReplica(const proto::Command::CreateReplica& spec)
      : Replica(spec),
        async_(spec.sharding().async()),
        lanes_(async_ ? std::min<int64_t>(spec.sharding().replicas(), spec.resident().max_staleness() + int64_t{1})
                      : slots_per_step_) {}

  ShardState* state() override { return this; }

 private:
  absl::StatusOr<Score> TrainSteps(const proto::Command::Train& lease) override {
    const int steps_per_round = async_ ? lanes_ : 1;
    const auto step_of = [&](int64_t round, int lane) {
      return lease.begin() + round * steps_per_round + (async_ ? lane : 0);
    };
    const auto work = [&](int64_t round, int lane) {
      const int64_t step = step_of(round, lane);
      if (step >= lease.end()) return Work();
      EnterPhase(Phase::kInput);
      const Batch batch = feed_.Slot(step, async_ ? 0 : lane);
      EnterPhase(Phase::kCompute);
      return Work{batch, RuleForStep(spec_.job().optimizer(), step)};
    };
    Score total;
    RETURN_IF_ERROR(trainer_->Train(DivideUp<int64_t>(lease.end() - lease.begin(), steps_per_round), work,
                                    [&](int64_t round, int lane, const Score& score) {
                                      if (step_of(round, lane) >= lease.count_from()) total.Add(score.sums);
                                      return CheckStep(step_of(round, lane), score);
                                    }));
    return total;
  }

  absl::Status Compile(const LinkContext&, const Model& training) override {
    const Examples train = feed_.TrainingExamples();
    const Examples validation = feed_.HeldOutExamples();
    ASSIGN_OR_RETURN(const Model evaluation, validation.count > 0 ? EvaluationModel() : Model());
    ASSIGN_OR_RETURN(device_, OpenGpu(spec_));
    const Layout& layout = training.layout;
    const proto::Optimizer& optimizer = spec_.job().optimizer();
    const UpdatePlan plan(optimizer, layout);
    size_ = layout.size();
    ASSIGN_OR_RETURN(
        trainer_, device_->CompileResident({training.graph, train, validation.count > 0 ? &evaluation.graph : nullptr,
                                            &validation, size_, plan, RuleForStep(optimizer, 0).kind, lanes_, async_}));
    if (spec_.resident().step() > 0) return absl::OkStatus();
    if (const float initial = InitialState(optimizer); initial != 0) {
      RETURN_IF_ERROR(trainer_->Write(1, 0, std::vector(size_, initial)));
    }
    std::vector<float> values(size_);
    Initialize(layout, spec_.resident().seed(), {0, layout.size()}, values.data());
    return trainer_->Write(0, 0, values);
  }

  absl::StatusOr<Score> ScoreExamples(int64_t, Range examples) override {
    Score total;
    const auto work = [&](int64_t round, int) {
      return Work{feed_.HeldOutBatch(examples.begin + round * evaluation_rows_, examples.end)};
    };
    RETURN_IF_ERROR(
        trainer_->Evaluate(DivideUp(examples.size(), evaluation_rows_), work, [&](int64_t, int, const Score& score) {
          total.Add(score.sums);
          return CheckCancelled();
        }));
    return total;
  }

  Range range() const override { return {0, size_}; }
  int planes() const override { return PlaneNames(spec_.job().optimizer()).size(); }

  absl::Status Read(int plane, Range part, void* values) override {
    return trainer_->Read(plane, part.begin, std::span(static_cast<float*>(values), part.size()));
  }

  absl::Status Write(int plane, Range part, const void* values) override {
    return trainer_->Write(plane, part.begin, std::span(static_cast<const float*>(values), part.size()));
  }

  const bool async_;
  const int lanes_;
  int64_t size_ = 0;
  std::unique_ptr<GpuDevice> device_;
  std::unique_ptr<ResidentTrainer> trainer_;
};

}  // namespace

std::unique_ptr<Replica> Replica::NewResident(const proto::Command::CreateReplica& spec) {
  return std::make_unique<ResidentReplica>(spec);
}

}  // namespace halyard
