#include "chief/conduct.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/machine.h"
#include "base/text.h"
#include "chief/command_run.h"
#include "chief/gpu_sizing.h"
#include "chief/interrupt.h"
#include "chief/report/summary.h"
#include "chief/sizing.h"
#include "chief/study.h"
#include "chief/variable_checks.h"
#include "chief/warm_start.h"
#include "job/job.h"

namespace halyard {
namespace {

absl::StatusOr<proto::Job> ReadJob(const ChiefOptions& options) {
  if (options.job_file) return LoadJob(*options.job_file, options.overrides);
  if (options.cluster && options.cluster->has_job_file()) {
    return LoadJob(options.cluster->job_file(), options.overrides);
  }
  return BadInput("there is no job to run; give --job=FILE, or job_file in the cluster file");
}

// `model` is null for a command.
void Introduce(const ChiefContext& context, const proto::Job& asked, const proto::Job& job, const Model* model,
               const Path& folder) {
  const proto::Topology& topology = job.topology();
  const std::string hosts = absl::StrCat(Count(topology.ps(), "ps"), " and ", Count(topology.workers(), "worker"),
                                         job.has_tune() ? " for each trial" : "");
  const bool on_cpu = topology.gpus_per_worker() == 0;
  if (model == nullptr) {
    Say(absl::StrCat(job.name(), ": ", job.has_tune() ? "a study of " : "", absl::StrJoin(job.command().run(), " "),
                     " on ", hosts, ", in ", folder.string()));
  } else {
    Say(absl::StrCat(job.name(), ": ", job.has_tune() ? "a study" : Count(model->layout.parameter_count(), "parameter"),
                     " on ", Count(context.data.train.info().examples(), "example"), ", in ", folder.string()));
    Say(absl::StrFormat("%s on %s; device %s, %s for each worker", proto::Training::Mode_Name(job.training().mode()),
                        hosts, context.device,
                        on_cpu ? Count(topology.threads_per_replica(), "thread")
                               : absl::StrFormat("%.3g GPU", topology.gpus_per_worker())));
  }
  for (const std::string& note : SizingNotes(context.cluster, asked, job)) Say("note: " + note);
  if (model == nullptr || !on_cpu || job.has_tune()) return;
  if (const int shards = model->layout.Partition(std::max(topology.ps(), 1), topology.min_shard_bytes()).size();
      shards < topology.ps()) {
    Say(absl::StrCat("note: the model is small enough for ", Count(shards, "ps"),
                     " (topology.min_shard_bytes); the rest are idle"));
  }
}

// The defaults that depend on what the workers turn out to have.
absl::Status FitToHosts(const proto::Job& asked, const Model* model, ChiefContext& context, proto::Job& job) {
  std::vector<proto::Hello> workers;
  for (const auto& host : context.roster.Present()) {
    if (host->member().role == Role::kWorker) workers.push_back(host->hello());
  }
  if (workers.empty()) return Failure("lost every worker as the job began");
  // The variables, their gradient, two planes of state and the activations.
  const int64_t bytes = model == nullptr ? 1 : 4 * Range{0, model->layout.size()}.bytes() + model->ActivationBytes();
  RETURN_IF_ERROR(FitGpus(asked, workers, bytes, job));
  context.device = DeviceOf(job, workers);
  if (job.has_tune()) {
    context.trials_per_worker = DivideUp<int>(job.tune().parallel_trials() * job.topology().workers(), workers.size());
  } else if (model != nullptr) {
    FitTraining(job);
  }
  if (model == nullptr || job.topology().gpus_per_worker() > 0) return absl::OkStatus();
  if (!job.topology().has_threads_per_replica()) {
    job.mutable_topology()->set_threads_per_replica(ThreadsPerReplica(job, workers, model->Flops()));
  }
  if (MayHaveGpu() && !asked.topology().has_gpus_per_worker() && workers[0].has_why_no_gpu()) {
    Say("note: training on the CPU, since " + workers[0].why_no_gpu());
  }
  return absl::OkStatus();
}

// What a job reads, checked against each other.
struct Inputs {
  JobData data;
  // Of the job's own settings; none for a command.
  std::optional<Model> model;
  std::string fingerprint;
};

absl::StatusOr<Inputs> ReadInputs(proto::Job job) {
  Inputs inputs;
  if (job.has_command()) {
    inputs.fingerprint = ProgramFingerprint(job.command());
    return inputs;
  }
  ASSIGN_OR_RETURN(inputs.data, JobData::Read(job.data()));
  FitTraining(job);
  ASSIGN_OR_RETURN(inputs.model, inputs.data.ModelFor(job));
  inputs.fingerprint = inputs.data.Fingerprint();
  RETURN_IF_ERROR(CheckVariables(job, inputs.model->layout));
  if (!job.training().has_warm_start()) return inputs;
  ASSIGN_OR_RETURN(const std::string weights, WarmStartFingerprint(job.training().warm_start()));
  inputs.fingerprint += weights;
  return inputs;
}

// What can be wrong with the job's files is found before its folder is made.
absl::Status Conduct(const ChiefOptions& options, const proto::Job& asked, Coordinator& coordinator) {
  if (asked.has_command() && options.security.insecure) {
    return BadInput("command: under --insecure anyone could send one, so hosts run none; use a credential");
  }
  std::optional<Tuner> tuner;
  if (asked.has_tune()) {
    ASSIGN_OR_RETURN(tuner, Tuner::Create(asked));
  }
  proto::Job job = asked;
  RETURN_IF_ERROR(FitTopology(coordinator.cluster(), job));
  RETURN_IF_ERROR(coordinator.Show(options.watch));
  // The hosts start while the data is read.
  RETURN_IF_ERROR(coordinator.Launch(options.in_process_hosts));
  ASSIGN_OR_RETURN(Inputs inputs, ReadInputs(job));
  const Model* model = inputs.model ? &*inputs.model : nullptr;
  const std::string& fingerprint = inputs.fingerprint;

  const Path path = options.job_folder.value_or(JobFolder::DefaultPath(asked, fingerprint));
  if (job.tune().has_start_from() && !Exists(path / "trials"))
    RETURN_IF_ERROR(EarlierTrials(job.tune(), tuner->space()).status());
  const std::string neighbour = options.job_folder ? "" : JobFolder::DescribeNeighbour(path, asked, fingerprint);
  if (!neighbour.empty()) Say(neighbour);
  ASSIGN_OR_RETURN(const JobFolder folder, JobFolder::Open(path, job, fingerprint));
  coordinator.BeginJob(path, path);
  const absl::Cleanup end_job = [&] { coordinator.EndJob(); };
  if (folder.finished()) {
    Say("this job has already finished\n" + Summary(*folder.finished(), path, options.train_command));
    return absl::OkStatus();
  }

  // A new job is sized by all of its hosts, so that a late one cannot change its result.
  ASSIGN_OR_RETURN(ChiefContext context,
                   coordinator.Assemble(std::move(inputs.data), /*some_will_do=*/Exists(path / "job.json")));
  RETURN_IF_ERROR(FitToHosts(asked, model, context, job));
  Introduce(context, asked, job, model, path);
  RunOutcome outcome;
  if (tuner) {
    outcome = RunStudy(context, job, *std::move(tuner), folder);
  } else if (job.has_command()) {
    outcome = RunProgram(context, job, folder, "", TrialTerms(), "");
  } else {
    ProgressBoard board;
    ProgressLine line(board, "");
    outcome = Run(context, job, folder, line);
  }
  if (outcome.status.ok() || absl::IsCancelled(outcome.status)) {
    Say(Summary(outcome.result, path, options.train_command));
  }
  return outcome.status;
}

}  // namespace

absl::Status ConductJob(const ChiefOptions& options) {
  CatchInterrupts();
  const absl::StatusOr<proto::Job> job = ReadJob(options);
  // Roles that were started by hand are waiting, and should hear even of a bad job.
  if (!job.ok() && (!options.cluster || options.cluster->launch() == proto::Cluster::local)) return job.status();
  ASSIGN_OR_RETURN(
      const std::unique_ptr<Coordinator> coordinator,
      Coordinator::Listen(options.cluster ? *options.cluster : ClusterFor(*job, UsableCores(), MayHaveGpu()),
                          options.security, {}));
  absl::Status status = job.ok() ? Conduct(options, *job, *coordinator) : job.status();
  coordinator->Dismiss(status);
  return status;
}

}  // namespace halyard
