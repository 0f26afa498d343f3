#include "chief/conduct.h"

#include "absl/strings/str_format.h"
#include "base/console.h"
#include "base/machine.h"
#include "base/text.h"
#include "chief/interrupt.h"
#include "chief/report/summary.h"
#include "chief/sizing.h"
#include "chief/study.h"
#include "job/job.h"

namespace halyard {
namespace {

absl::StatusOr<proto::Job> ReadJob(const ChiefOptions& options) {
  if (options.job_file) return LoadJob(*options.job_file, options.overrides);
  if (options.cluster && options.cluster->has_job_file())
    return LoadJob(options.cluster->job_file(), options.overrides);
  return BadInput("there is no job to run; give --job=FILE, or job_file in the cluster file");
}

void Introduce(const ChiefContext& context, const proto::Job& asked, const proto::Job& job, const Model& model,
               const Path& folder) {
  const proto::Topology& topology = job.topology();
  Say(absl::StrCat(job.name(), ": ", job.has_tune() ? "a study" : Count(model.layout.parameter_count(), "parameter"),
                   " on ", Count(context.data.train.info().examples(), "example"), ", in ", folder.string()));
  Say(absl::StrFormat("%s on %s and %s%s; device cpu, %s for each worker",
                      proto::Training::Mode_Name(job.training().mode()), Count(topology.ps(), "ps"),
                      Count(topology.workers(), "worker"), job.has_tune() ? " for each trial" : "",
                      Count(topology.threads_per_replica(), "thread")));
  for (const std::string& note : SizingNotes(context.cluster, asked, job)) Say("note: " + note);
  const int shards = model.layout.Partition(std::max(topology.ps(), 1), topology.min_shard_bytes()).size();
  if (!job.has_tune() && shards < topology.ps()) {
    Say(absl::StrCat("note: the model is small enough for ", Count(shards, "ps"),
                     " (topology.min_shard_bytes); the rest are idle"));
  }
}

// All that can be wrong with the job is found before its folder is made.
absl::Status Conduct(const ChiefOptions& options, const proto::Job& asked, Coordinator& coordinator) {
  proto::Job job = asked;
  RETURN_IF_ERROR(FitTopology(coordinator.cluster(), job));
  std::optional<Tuner> tuner;
  if (job.has_tune()) {
    ASSIGN_OR_RETURN(tuner, Tuner::Create(job));
  }
  // The hosts start while the data is read.
  RETURN_IF_ERROR(coordinator.Launch(options.in_process_hosts));
  ASSIGN_OR_RETURN(JobData data, JobData::Read(job.data()));
  const auto model_of = [](const JobData& data, proto::Job sized) {
    FitTraining(sized);
    return data.ModelFor(sized);
  };
  ASSIGN_OR_RETURN(const Model model, model_of(data, job));

  const Path path = options.job_folder.value_or(JobFolder::DefaultPath(asked, data.Fingerprint()));
  const std::string neighbour = options.job_folder ? "" : JobFolder::DescribeNeighbour(path, asked, data.Fingerprint());
  if (!neighbour.empty()) Say(neighbour);
  ASSIGN_OR_RETURN(const JobFolder folder, JobFolder::Open(path, job, data.Fingerprint()));
  if (folder.finished()) {
    Say("this job has already finished\n" + Summary(*folder.finished(), path, options.train_command));
    return absl::OkStatus();
  }

  ASSIGN_OR_RETURN(const ChiefContext context, coordinator.Assemble(std::move(data), path));
  if (!job.has_tune()) FitTraining(job);
  if (!job.topology().has_threads_per_replica()) {
    std::vector<proto::Hello> workers;
    for (const auto& host : context.roster.Present()) {
      if (host->member().role == Role::kWorker) workers.push_back(host->hello());
    }
    job.mutable_topology()->set_threads_per_replica(ThreadsPerReplica(job, workers, model.Flops()));
  }
  Introduce(context, asked, job, model, path);
  RunOutcome outcome;
  if (tuner) {
    outcome = RunStudy(context, job, *std::move(tuner), folder);
  } else {
    ProgressBoard board;
    ProgressLine line(board, "");
    outcome = Run(context, job, folder, kNoEnd, line);
  }
  if (outcome.status.ok() || absl::IsCancelled(outcome.status))
    Say(Summary(outcome.result, path, options.train_command));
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
      Coordinator::Listen(options.cluster ? *options.cluster : ClusterFor(*job, UsableCores()), options.security));
  absl::Status status = job.ok() ? Conduct(options, *job, *coordinator) : job.status();
  coordinator->Dismiss(status);
  return status;
}

}  // namespace halyard
