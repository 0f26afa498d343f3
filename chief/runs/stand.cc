#include "chief/runs/stand.h"

#include "base/console.h"
#include "base/trace.h"
#include "chief/interrupt.h"
#include "chief/runs/scores.h"
#include "chief/runs/warm_start.h"
#include "worker/lease.h"

namespace halyard {

Stand::Stand(Terms terms)
    : terms_(std::move(terms)),
      recoveries_(terms_.context.roster, terms_.context.cluster.wait_seconds()),
      device_(terms_.context.device) {}

absl::Status Stand::WithRecovery(absl::FunctionRef<absl::Status()> attempt) {
  while (true) {
    absl::Status status = attempt();
    const std::unique_ptr<Topology> topology = std::move(topology_);
    if (!absl::IsUnavailable(status)) return status;
    RETURN_IF_ERROR(CheckInterrupt());
    if (const HostHandle* lost = topology->LostShardHost()) {
      status = Lost("lost ", lost->Name());
      RETURN_IF_ERROR(recoveries_.AfterLoss(*lost));
    } else if (!recoveries_.on_probation()) {
      RETURN_IF_ERROR(recoveries_.AfterCut(status));
    }
    const std::vector<int64_t> saved = terms_.checkpoints.Steps();
    Warn(absl::StrCat(terms_.prefix, status.message(), "; recovering from ",
                      saved.empty() ? "the start" : absl::StrCat("the checkpoint of step ", saved.back()),
                      recoveries_.on_probation() ? ", with hosts to itself at first" : ""));
  }
}

absl::Status Stand::StandUp(const Checkpoint* start, bool tests) {
  const ScopedSpan span(terms_.prefix + "stand up");
  const Stopwatch waiting;
  ASSIGN_OR_RETURN(topology_, Topology::Place({terms_.context, terms_.job, terms_.model, recoveries_, terms_.prefix,
                                               tests, terms_.check}));
  waiting_seconds_ += waiting.Seconds();
  const Stopwatch standing_up;
  RETURN_IF_ERROR(topology_->Start(start != nullptr ? start->manifest().progress().step() : 0));
  const ShardSet& shards = topology_->shards();
  if (start != nullptr) {
    RETURN_IF_ERROR(shards.Restore(*start));
  } else if (terms_.job.training().has_warm_start()) {
    RETURN_IF_ERROR(WarmStart(terms_.job.training().warm_start(), terms_.model.layout, shards));
  }
  seconds_to_stand_up_ = standing_up.Seconds();
  device_ = topology_->Device();
  resident_ = shards.resident();
  return absl::OkStatus();
}

absl::StatusOr<Score> Stand::ScoreHeldOut(bool tests, int64_t lease_steps) const {
  const ScopedSpan span(terms_.prefix + "evaluation");
  const int64_t examples = (tests ? terms_.context.data.test : terms_.context.data.validation)->info().examples();
  const int64_t part_size = 4 * lease_steps * terms_.job.training().batch_size();
  Score total;
  for (const Range part : Range{0, examples}.Pieces(RoundUp(part_size, kEvaluationGrain * topology_->replicas()))) {
    ASSIGN_OR_RETURN(const Score scored, topology_->Evaluate(part));
    total.Add(scored.sums);
  }
  return total;
}

absl::StatusOr<Json> Stand::ScoreCheckpoint(const Checkpoint& checkpoint, bool tests, int64_t lease_steps) {
  Score score;
  RETURN_IF_ERROR(WithRecovery([&] {
    RETURN_IF_ERROR(StandUp(&checkpoint, tests));
    ASSIGN_OR_RETURN(score, ScoreHeldOut(tests, lease_steps));
    return absl::OkStatus();
  }));
  return NamedMetrics(terms_.job.model(), tests ? "test_" : "val_", score.sums);
}

}  // namespace halyard
