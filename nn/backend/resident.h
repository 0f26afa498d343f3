// Training with the shards in the device's own memory, so that a step, its update included, never leaves it.
#pragma once

#include "nn/backend/device.h"
#include "optim/update_plan.h"

namespace halyard {

struct ResidentSpec {
  const Graph& training;
  const Examples& training_examples;
  // The graph is null without validation data.
  const Graph* evaluation = nullptr;
  const Examples* evaluation_examples = nullptr;
  // Of the flat buffer.
  int64_t size = 0;
  const UpdatePlan& plan;
  RuleKind rule = RuleKind::kSgd;
  // A round runs this many batches side by side, from the same variables. Its update sums their gradients in order
  // or, if `async`, applies one after another.
  int lanes = 1;
  bool async = false;
};

// One lane's part in a round. Lanes with no examples come last, and are skipped.
struct Work {
  Batch batch;
  UpdateRule rule;
};

// The batch's examples need to last only until the next call.
using WorkSource = absl::FunctionRef<Work(int64_t round, int lane)>;
// Told in order, some rounds after the work was taken. An error ends the call.
using ScoreSink = absl::FunctionRef<absl::Status(int64_t round, int lane, const Score& score)>;

// All of its state starts as zeros. One thread uses it.
class ResidentTrainer {
 public:
  virtual ~ResidentTrainer() = default;

  // Plane 0 holds the variables, and the others the optimizer's state.
  virtual absl::Status Write(int plane, int64_t begin, std::span<const float> values) = 0;
  virtual absl::Status Read(int plane, int64_t begin, std::span<float> values) = 0;

  virtual absl::Status Train(int64_t rounds, WorkSource source, ScoreSink sink) = 0;

  // Has one lane, and ignores the rule.
  virtual absl::Status Evaluate(int64_t rounds, WorkSource source, ScoreSink sink) = 0;
};

}  // namespace halyard
