#include "job/tune_spec.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "job/model_spec.h"

namespace halyard {
namespace {

constexpr absl::string_view kMinimized[] = {"loss", "error",   "err", "mse",          "mae",        "rmse",
                                            "mape", "logloss", "nll", "crossentropy", "perplexity", "wer"};
constexpr absl::string_view kMaximized[] = {"accuracy", "acc", "auc",  "f1",   "precision", "recall",
                                            "r2",       "iou", "bleu", "ndcg", "reward"};

// A command's metrics are known only by the words of their names.
absl::StatusOr<proto::Tune::Direction> DirectionOf(const proto::Job& job) {
  const std::string& objective = job.tune().objective();
  if (!job.has_command()) return IsMaximized(objective) ? proto::Tune::maximize : proto::Tune::minimize;
  const std::vector<std::string> words = absl::StrSplit(absl::AsciiStrToLower(objective), absl::ByAnyChar("_-/.@ "));
  const auto has = [&](const auto& known) {
    return std::ranges::find_first_of(words, known, std::equal_to()) != words.end();
  };
  constexpr absl::string_view kNegations[] = {"neg", "negative", "minus", "inv", "inverse"};
  if (has(kMinimized) == has(kMaximized) || has(kNegations)) {
    return BadInput("tune.direction: the name \"", objective,
                    "\" does not say whether to minimize or maximize it; give one");
  }
  return has(kMaximized) ? proto::Tune::maximize : proto::Tune::minimize;
}

absl::Status CompleteRungs(const proto::Training& training, proto::Rungs& rungs) {
  if (rungs.has_min_epochs() && rungs.has_min_steps()) return BadInput("has both min_epochs and min_steps; give one");
  if (rungs.has_min_steps())
    return training.has_max_steps() ? absl::OkStatus() : BadInput("min_steps needs training.max_steps");
  if (training.has_epochs()) {
    if (!rungs.has_min_epochs()) rungs.set_min_epochs(1);
    constexpr double kMostRatio = 1e15;
    return training.epochs() / rungs.min_epochs() > kMostRatio ? BadInput("min_epochs is too small") : absl::OkStatus();
  }
  if (rungs.has_min_epochs()) return BadInput("min_epochs needs training.epochs");
  if (!training.has_max_steps()) return BadInput("needs training.epochs or training.max_steps");
  rungs.set_min_steps(std::ceil(training.max_steps() / std::pow(rungs.factor(), 3)));
  return absl::OkStatus();
}

}  // namespace

absl::Status CompleteTune(proto::Job& job) {
  proto::Tune& tune = *job.mutable_tune();
  if (!tune.has_seed()) tune.set_seed(job.training().seed());
  if (!tune.has_direction()) {
    ASSIGN_OR_RETURN(const proto::Tune::Direction direction, DirectionOf(job));
    tune.set_direction(direction);
  }
  proto::Scheduler& scheduler = *tune.mutable_scheduler();
  if (scheduler.kind_case() == proto::Scheduler::KIND_NOT_SET) {
    if (job.training().has_epochs() || job.training().has_max_steps()) {
      scheduler.mutable_asha();
    } else {
      scheduler.mutable_none();
    }
  }
  if (!tune.has_search()) {
    // Random draws are how these two are defined, and make them exactly repeatable.
    if ((scheduler.has_successive_halving() || scheduler.has_hyperband()) && !tune.has_start_from()) {
      tune.mutable_search()->mutable_random();
    } else {
      tune.mutable_search()->mutable_tpe();
    }
  }
  if (scheduler.has_none()) return absl::OkStatus();
  proto::Rungs& rungs = scheduler.has_asha()        ? *scheduler.mutable_asha()
                        : scheduler.has_hyperband() ? *scheduler.mutable_hyperband()
                                                    : *scheduler.mutable_successive_halving();
  return In("tune.scheduler", CompleteRungs(job.training(), rungs));
}

const proto::Rungs& RungsOf(const proto::Scheduler& scheduler) {
  if (scheduler.has_asha()) return scheduler.asha();
  return scheduler.has_hyperband() ? scheduler.hyperband() : scheduler.successive_halving();
}

bool BudgetIsInSteps(const proto::Job& job) {
  return RungsOf(job.tune().scheduler()).has_min_steps() ||
         (job.training().has_max_steps() && !job.training().has_epochs());
}

double WholeBudget(const proto::Job& job) {
  if (BudgetIsInSteps(job)) return job.training().max_steps();
  return job.training().has_epochs() ? job.training().epochs() : 1;
}

std::string PathInJob(const proto::Job& study, const std::string& path) {
  return !study.has_command() || (path + ".").starts_with("topology.") ? path : "command.parameters." + path;
}

}  // namespace halyard
