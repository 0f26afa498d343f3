#include "chief/conduct.h"

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/console.h"
#include "base/machine.h"
#include "base/text.h"
#include "chief/commands/command_run.h"
#include "chief/gpu_sizing.h"
#include "chief/interrupt.h"
#include "chief/report/summary.h"
#include "chief/runs/evaluator.h"
#include "chief/runs/variable_checks.h"
#include "chief/runs/warm_start.h"
#include "chief/sizing.h"
#include "chief/studies/study.h"
#include "job/job.h"
#include "storage/remote/local_copy.h"

namespace halyard {
namespace {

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
  if (CountOf(context.cluster, Role::kEvaluator) > 0 && (model == nullptr || job.has_tune())) {
    Say("note: the evaluator is idle, since trials and commands score themselves");
  }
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
  if (job.has_tune() && context.cluster.dynamic() && job.topology().gpus_per_worker() == 0) {
    // Its parallel trials are for workers that may yet come.
    context.trials_per_worker = 1;
  } else if (job.has_tune()) {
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
  RETURN_IF_ERROR(UseLocalCopies(*job.mutable_data(), CheckInterrupt));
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

RunOutcome Train(const ChiefContext& context, const proto::Job& job, const JobFolder& folder) {
  Evaluator evaluator(context, job, folder.path());
  ProgressBoard board;
  RunOutcome outcome;
  {
    ProgressLine line(board, "");
    outcome = Run(context, job, folder, line);
  }
  if (outcome.status.ok()) evaluator.Finish();
  return outcome;
}

// A job that is sized for its cluster, and ready to start.
struct Work {
  proto::Job job;
  std::optional<Tuner> tuner;
  Inputs inputs;
};

absl::Status Carry(const ChiefOptions& options, const proto::Job& asked, Work& work, const JobFolder& folder,
                   Coordinator& coordinator) {
  coordinator.BeginJob(folder.path(), folder.name());
  const absl::Cleanup end_job = [&] { coordinator.EndJob(); };
  if (folder.finished()) {
    Say("this job has already finished\n" + Summary(*folder.finished(), folder.name(), options.train_command));
    return absl::OkStatus();
  }
  proto::Job& job = work.job;
  const Model* model = work.inputs.model ? &*work.inputs.model : nullptr;
  // A new job is sized by all of its hosts, so that a late one cannot change its result.
  ASSIGN_OR_RETURN(ChiefContext context, coordinator.Assemble(std::move(work.inputs.data),
                                                              /*some_will_do=*/Exists(folder.path() / "job.json")));
  RETURN_IF_ERROR(FitToHosts(asked, model, context, job));
  Introduce(context, asked, job, model, folder.name());
  const RunOutcome outcome = work.tuner          ? RunStudy(context, job, *std::move(work.tuner), folder)
                             : job.has_command() ? RunProgram(context, job, folder, "", TrialTerms(), "")
                                                 : Train(context, job, folder);
  if (outcome.status.ok() || absl::IsCancelled(outcome.status)) {
    Say(Summary(outcome.result, folder.name(), options.train_command));
  }
  return outcome.status;
}

// What can be wrong with the job's files is found before its folder is made.
absl::Status Conduct(const ChiefOptions& options, const proto::Job& asked, Coordinator& coordinator) {
  if (asked.has_command() && options.security.insecure) {
    return BadInput("command: under --insecure anyone could send one, so hosts run none; use a credential");
  }
  Work work = {asked};
  if (asked.has_tune()) {
    ASSIGN_OR_RETURN(work.tuner, Tuner::Create(asked));
  }
  RETURN_IF_ERROR(FitTopology(coordinator.cluster(), work.job));
  RETURN_IF_ERROR(coordinator.Show(options.watch));
  // The hosts start while the data is read.
  RETURN_IF_ERROR(coordinator.Launch(options.in_process_hosts));
  ASSIGN_OR_RETURN(work.inputs, ReadInputs(work.job));
  const std::string& fingerprint = work.inputs.fingerprint;

  const Path name = options.job_folder.value_or(JobFolder::DefaultPath(asked, fingerprint));
  if (asked.tune().has_start_from() && !Exists(name / "trials"))
    RETURN_IF_ERROR(EarlierTrials(asked.tune(), work.tuner->space()).status());
  const std::string neighbour = options.job_folder ? "" : JobFolder::DescribeNeighbour(name, asked, fingerprint);
  if (!neighbour.empty()) Say(neighbour);
  ASSIGN_OR_RETURN(const JobFolder folder, JobFolder::Open(name, work.job, fingerprint));
  return folder.Close(Carry(options, asked, work, folder, coordinator), coordinator.cluster().wait_seconds());
}

}  // namespace

absl::StatusOr<proto::Job> ReadJob(const std::optional<Path>& file, const std::optional<proto::Cluster>& cluster,
                                   const std::vector<std::string>& overrides) {
  if (!file && !(cluster && cluster->has_job_file())) {
    return BadInput("there is no job to run; give --job=FILE, or job_file in the cluster file");
  }
  const Path name = file ? *file : Path(cluster->job_file());
  ASSIGN_OR_RETURN(const Path copy, LocalCopy(name));
  return LoadJob(copy, overrides, name);
}

absl::Status ConductJob(const ChiefOptions& options, const absl::StatusOr<proto::Job>& job) {
  CatchInterrupts();
  // Roles that were started by hand are waiting, and should hear even of a bad job.
  if (!job.ok() && (!options.cluster || options.cluster->launch() == proto::Cluster::local)) return job.status();
  proto::Cluster cluster = options.cluster ? *options.cluster : ClusterFor(*job, UsableCores(), MayHaveGpu());
  if (!options.cluster) cluster.set_wait_seconds(options.wait_seconds);
  ASSIGN_OR_RETURN(const std::unique_ptr<Coordinator> coordinator,
                   Coordinator::Listen(std::move(cluster), options.security, options.guests));
  absl::Status status = job.ok() ? Conduct(options, *job, *coordinator) : job.status();
  coordinator->Dismiss(status);
  return status;
}

}  // namespace halyard
