#include "chief/runs/budget.h"

#include "base/text.h"
#include "optim/learning_rate.h"

namespace halyard {

int64_t LastStep(const proto::Job& job, const DataSchedule& schedule) {
  const proto::Training& training = job.training();
  return std::min(training.has_epochs() ? schedule.StepsFor(training.epochs()) : kNoEnd,
                  training.has_max_steps() ? training.max_steps() : kNoEnd);
}

proto::Job WithScheduleLength(proto::Job job, const DataSchedule& schedule) {
  const proto::Schedule in_steps = WithScheduleInSteps(job, schedule).optimizer().schedule();
  if (in_steps.has_cosine() && !in_steps.cosine().has_decay_steps()) {
    job.mutable_optimizer()->mutable_schedule()->mutable_cosine()->set_decay_steps(
        std::max<int64_t>(1, LastStep(job, schedule) - in_steps.warmup_steps()));
  }
  return job;
}

proto::Job WithScheduleInSteps(proto::Job job, const DataSchedule& schedule) {
  *job.mutable_optimizer() = InSteps(job.optimizer(), [&](double epochs) { return schedule.StepsFor(epochs); });
  return job;
}

absl::Status TrialTerms::CheckWithin(double seconds) const {
  if (seconds <= max_seconds) return check();
  return absl::AbortedError(absl::StrCat("it timed out after ", TimeSpan(max_seconds), " (tune.max_trial_seconds)"));
}

int64_t TrialTerms::StopStep(const DataSchedule& schedule) const {
  if (std::isinf(stop_at)) return kNoEnd;
  return in_steps ? std::llround(stop_at) : schedule.StepsFor(stop_at);
}

}  // namespace halyard
