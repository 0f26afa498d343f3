#include "chief/runs/evaluator.h"

#include "base/console.h"
#include "base/sleep.h"
#include "chief/interrupt.h"
#include "chief/runs/run.h"
#include "storage/checkpoint_store.h"

namespace halyard {
namespace {

constexpr double kPollSeconds = 0.1;
constexpr double kLatenessSeconds = 5;

Hosts FreeEvaluators(const ChiefContext& context) { return context.roster.Free(Role::kEvaluator, {}); }

bool HasCardOfItsOwn(const proto::Hello& evaluator, const Hosts& hosts) {
  return !evaluator.gpus().empty() && std::ranges::none_of(hosts, [&](const auto& host) {
    return host->member().role == Role::kWorker &&
           std::ranges::contains(host->hello().gpus(), evaluator.gpus(0).id(), &proto::Hello::Gpu::id);
  });
}

}  // namespace

Evaluator::Evaluator(const ChiefContext& context, proto::Job job, Path job_folder)
    : context_(context), job_(std::move(job)), folder_(std::move(job_folder)) {
  context_.replica_role = Role::kEvaluator;
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (SleepUnlessStopped(stop, kPollSeconds) && CheckInterrupt().ok()) ScoreNewest();
  });
}

void Evaluator::Finish() {
  thread_ = {};
  const Stopwatch waited;
  while (CountOf(context_.cluster, Role::kEvaluator) > 0 && FreeEvaluators(context_).empty()) {
    if (waited.Seconds() > kLatenessSeconds) return Warn("warning: no evaluator is there to score the last checkpoint");
    SleepSeconds(kPollSeconds);
  }
  ScoreNewest();
}

proto::Job Evaluator::JobOn(const proto::Hello& host) const {
  proto::Job job = job_;
  proto::Topology& topology = *job.mutable_topology();
  const bool on_gpu = topology.gpus_per_worker() > 0 && HasCardOfItsOwn(host, context_.roster.Present());
  topology.set_ps(0);
  topology.set_workers(1);
  topology.set_gpus_per_worker(on_gpu ? 1 : 0);
  topology.clear_variables();
  if (!on_gpu && !topology.has_threads_per_replica()) topology.set_threads_per_replica(host.cores());
  return job;
}

absl::Status Evaluator::OpenLog(int64_t newest_step) {
  // Later checkpoints are gone, and will be made again.
  const auto keep = [&](const Json& record) {
    const Json step = record.value("step", Json());
    if (!step.is_number_integer() || step > newest_step) return false;
    scored_step_ = step;
    return true;
  };
  ASSIGN_OR_RETURN(log_, JsonLines::Open(folder_ / "evaluations.jsonl", keep));
  return absl::OkStatus();
}

absl::Status Evaluator::Score(HostHandle& host, int64_t step) {
  if (!log_) RETURN_IF_ERROR(OpenLog(step));
  if (scored_step_ == step) return absl::OkStatus();
  const JobData& data = context_.data;
  if (!data.validation && !data.test) return BadInput("the job has neither validation nor test data");
  const Path folder = CheckpointStore(folder_).FolderOf(step);
  const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(folder);
  // Newer ones may have replaced it already.
  if (!checkpoint.ok()) return Exists(folder) ? checkpoint.status() : absl::OkStatus();
  ASSIGN_OR_RETURN(const Json metrics,
                   ScoreCheckpoint(context_, JobOn(host.hello()), *checkpoint, /*tests=*/!data.validation));
  Json record = {{"step", step},
                 {"epoch", data.ScheduleFor(job_).EpochsAt(step)},
                 {"seconds", checkpoint->manifest().progress().seconds()}};
  record.update(metrics);
  proto::Command command;
  command.set_news(absl::StrCat(host.member().Name(), ": step ", step, "  ", MetricsText(metrics)));
  Say(command.news());
  host.Send(std::move(command));
  return log_->Append(record, Durability::kProcessCrash);
}

void Evaluator::ScoreNewest() {
  const Hosts hosts = FreeEvaluators(context_);
  if (hosts.empty() || scored_step_ == kNoEnd) return;
  const std::vector<int64_t> steps = CheckpointStore(folder_).Steps();
  if (steps.empty() || steps.back() == scored_step_) return;
  const absl::Status status = Score(*hosts[0], steps.back());
  if (status.ok() || absl::IsCancelled(status)) {
    scored_step_ = steps.back();
    return;
  }
  Warn(absl::StrCat("warning: ", hosts[0]->member().Name(), " did not score step ", steps.back(), ": ",
                    status.message()));
  // Bad input would be so again. A lost evaluator's successor tries the same checkpoint.
  if (!hosts[0]->lost()) scored_step_ = absl::IsInvalidArgument(status) ? kNoEnd : steps.back();
}

}  // namespace halyard
