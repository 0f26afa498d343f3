#include "chief/commands/command_run.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "base/console.h"
#include "base/hash.h"
#include "base/trace.h"
#include "chief/calls.h"
#include "chief/commands/command_environment.h"
#include "chief/commands/metric_lines.h"
#include "chief/interrupt.h"
#include "chief/recoveries.h"
#include "chief/runs/lease_times.h"
#include "chief/runs/run_log.h"
#include "job/proto_json.h"
#include "job/tune_spec.h"
#include "rpc/folder_transfer.h"

namespace halyard {
namespace {

constexpr size_t kErrorBytesShown = 400;
constexpr size_t kMostMetrics = 100;

// One attempt, on one set of hosts.
class ProgramRun {
 public:
  ProgramRun(const ChiefContext& context, const proto::Job& job, const Path& folder, const TrialTerms& terms,
             const std::string& objective, const Placement& placement)
      : context_(context),
        job_(job),
        folder_(folder),
        terms_(terms),
        objective_(objective),
        members_(MembersOf(placement)),
        live_(context.live, terms.in_study() ? std::optional(terms.trial) : std::nullopt) {
    for (const ProgramMember& member : members_) hosts_.push_back(member.host);
    outputs_.resize(members_.size());
    live_.Change([&](LiveJob::Run& run) {
      run.group = group_;
      run.workers = NamesOf(hosts_);
    });
  }

  ~ProgramRun() { CloseGroup(hosts_, group_); }

  const Hosts& hosts() const { return hosts_; }
  const Json& metrics() const { return metrics_; }
  double Seconds() const { return terms_.earlier_seconds + stopwatch_.Seconds(); }

  absl::Status Conduct(double budget) {
    ASSIGN_OR_RETURN(log_, RunLog::Open(job_, folder_, terms_));
    ASSIGN_OR_RETURN(const auto prepared,
                     Ask("to prepare", [](int, proto::ProgramCommand& command) { command.set_prepare(true); }));
    for (size_t i = 0; i < members_.size(); ++i) members_[i].port = prepared[i].program().port();
    if (terms_.reached > 0) RETURN_IF_ERROR(SendCheckpoint());
    const auto start = [&](int index, proto::ProgramCommand& command) {
      *command.mutable_start() = ProgramFor(job_, terms_, budget, members_, index);
    };
    RETURN_IF_ERROR(Ask("to start the command", start).status());
    RETURN_IF_ERROR(Follow(budget));
    return FetchCheckpoint(budget);
  }

  absl::Status EndLog(const absl::Status& status) { return log_ ? log_->End(status) : absl::OkStatus(); }

 private:
  struct Output {
    Descriptor file;
    std::string last_errors;
  };

  absl::Status Check() const {
    RETURN_IF_ERROR(CheckInterrupt());
    for (const auto& host : hosts_) {
      if (host->leaving()) return Lost(host->Name(), " leaves");
    }
    return terms_.CheckWithin(Seconds());
  }

  // Of every process, or of the lead alone.
  absl::StatusOr<std::vector<proto::Reply>> Ask(const char* purpose,
                                                absl::FunctionRef<void(int, proto::ProgramCommand&)> fill,
                                                bool lead_only = false) const {
    std::vector<Call> calls;
    for (size_t i = 0; i < (lead_only ? 1 : hosts_.size()); ++i)
      fill(i, *calls.emplace_back(hosts_[i], group_, i).command.mutable_program());
    Replies replies =
        Make(std::move(calls), {purpose, context_.cluster.wait_seconds(), {}, [this] { return Check(); }});
    RETURN_IF_ERROR(replies.status);
    return std::move(replies.all);
  }

  absl::Status SendCheckpoint() const {
    const Path checkpoint = ProgramCheckpoint(folder_, terms_.reached);
    if (!Exists(checkpoint)) return absl::DataLossError("its checkpoint is gone");
    for (FolderReader reader(checkpoint);;) {
      ASSIGN_OR_RETURN(const proto::FileParts batch, reader.Next());
      if (batch.parts().empty()) return absl::OkStatus();
      RETURN_IF_ERROR(Ask("to take the checkpoint", [&](int, proto::ProgramCommand& command) {
                        *command.mutable_write() = batch;
                      }).status());
    }
  }

  absl::Status FetchCheckpoint(double budget) const {
    const Path checkpoint = ProgramCheckpoint(folder_, budget);
    const Path partial = checkpoint.string() + ".partial";
    RETURN_IF_ERROR(RemoveTree(partial));
    RETURN_IF_ERROR(MakeFolders(partial));
    while (true) {
      ASSIGN_OR_RETURN(const auto replies,
                       Ask(
                           "to send the checkpoint",
                           [](int, proto::ProgramCommand& command) { command.set_read(true); }, /*lead_only=*/true));
      const proto::FileParts& batch = replies[0].program().files();
      if (batch.parts().empty()) break;
      RETURN_IF_ERROR(WriteParts(partial, batch, Durability::kPowerLoss));
    }
    RETURN_IF_ERROR(RemoveTree(checkpoint));
    return RenameDurably(partial, checkpoint);
  }

  // Until the lead process ends, or another fails.
  absl::Status Follow(double budget) {
    while (true) {
      RETURN_IF_ERROR(Check());
      ASSIGN_OR_RETURN(const auto replies, Ask("to report on the command",
                                               [](int, proto::ProgramCommand& command) { command.set_poll(true); }));
      for (size_t i = 0; i < replies.size(); ++i) RETURN_IF_ERROR(Keep(i, replies[i].program()));
      const proto::ProgramReply& lead = replies[0].program();
      for (Json& record : lines_.Take(lead.output() + (lead.has_wait_status() ? "\n" : ""))) {
        for (const auto& [name, value] : record.items()) {
          if (metrics_.size() < kMostMetrics || metrics_.contains(name) || name == objective_) metrics_[name] = value;
        }
        record.update({{"budget", budget}, {"seconds", Seconds()}});
        RETURN_IF_ERROR(log_->Append(record));
        live_.Change([&](LiveJob::Run& run) { run.metrics = metrics_; });
      }
      if (lead.has_wait_status() && lead.wait_status() == 0) return absl::OkStatus();
      for (size_t i = 0; i < replies.size(); ++i) {
        if (const int status = replies[i].program().wait_status(); status != 0) return FailureOf(i, status);
      }
    }
  }

  absl::Status Keep(int index, const proto::ProgramReply& reply) {
    if (reply.output().empty() && reply.errors().empty()) return absl::OkStatus();
    Output& output = outputs_[index];
    const Path path =
        folder_ /
        (index == 0 ? "output.log" : absl::StrCat("output-", members_[index].type, "-", members_[index].index, ".log"));
    if (!output.file.valid()) {
      ASSIGN_OR_RETURN(output.file, OpenFile(path, O_WRONLY | O_CREAT | O_APPEND));
    }
    output.last_errors += reply.errors();
    output.last_errors.erase(0, output.last_errors.size() - std::min(output.last_errors.size(), kErrorBytesShown));
    return WriteAll(output.file, reply.output() + reply.errors(), path);
  }

  absl::Status FailureOf(int index, int status) const {
    // A scheduler signals the program along with the roles, and they may hear of it a moment later.
    if (WIFSIGNALED(status) ? WTERMSIG(status) == SIGTERM : WEXITSTATUS(status) == 128 + SIGTERM) SleepSeconds(0.3);
    RETURN_IF_ERROR(Check());
    const std::vector<absl::string_view> lines =
        absl::StrSplit(outputs_[index].last_errors, absl::ByAnyChar("\r\n"), absl::SkipWhitespace());
    return absl::AbortedError(absl::StrCat(
        "the command", index == 0 ? "" : absl::StrCat("'s ", members_[index].type, " ", members_[index].index),
        WIFSIGNALED(status) ? absl::StrCat(" died (", strsignal(WTERMSIG(status)), ")")
                            : absl::StrCat(" exited with status ", WEXITSTATUS(status)),
        lines.empty() ? "" : absl::StrCat(": ", lines.back())));
  }

  const ChiefContext& context_;
  const proto::Job& job_;
  const Path& folder_;
  const TrialTerms& terms_;
  const std::string& objective_;
  const std::string group_ = UniqueId();
  std::vector<ProgramMember> members_;
  Hosts hosts_;
  const Stopwatch stopwatch_;
  std::vector<Output> outputs_;
  MetricLines lines_;
  std::optional<RunLog> log_;
  LiveJob::Entry live_;
  Json metrics_ = Json::object();
};

absl::Status CheckReported(const Json& metrics, const std::string& objective) {
  if (objective.empty() || metrics.value(objective, Json()).is_number()) return absl::OkStatus();
  if (metrics.contains(objective)) return Diverged("its ", objective, " is NaN or infinite");
  return absl::AbortedError(absl::StrCat("the command never printed a line like ", JsonText({{objective, 0.5}})));
}

}  // namespace

Path ProgramCheckpoint(const Path& job_folder, double budget) {
  return job_folder / "checkpoints" / ("after-" + JsonText(NumberJson(budget)));
}

std::string ProgramFingerprint(const proto::Program& program) {
  constexpr int64_t kLargestScript = 256 << 20;
  uint64_t hash = 0;
  for (int word = 0; word < std::min(2, program.run_size()); ++word) {
    const Path file = Path(program.directory()) / program.run(word);
    if (std::error_code absent; std::filesystem::is_regular_file(file, absent))
      hash = StableHash(ReadFile(file, kLargestScript).value_or(""), hash);
  }
  return Hex(hash);
}

RunOutcome RunProgram(const ChiefContext& context, const proto::Job& job, const JobFolder& folder,
                      const std::string& prefix, const TrialTerms& terms, const std::string& objective) {
  const double budget = std::isinf(terms.stop_at) ? WholeBudget(job) : terms.stop_at;
  RunOutcome outcome = {folder.Begin(job)};
  Recoveries recoveries(context.roster, context.cluster.wait_seconds());
  Json metrics = Json::object();
  double seconds = terms.earlier_seconds;
  const auto attempt = [&]() -> absl::StatusOr<bool> {
    const proto::Topology& asked = job.topology();
    ASSIGN_OR_RETURN(const Placement placement,
                     context.roster.Acquire({asked.ps(), asked.workers(), asked.gpus_per_worker(),
                                             context.trials_per_worker, recoveries.on_probation()}));
    const absl::Cleanup release = [&] { context.roster.Release(placement); };
    ProgramRun run(context, job, folder.path(), terms, objective, placement);
    const ScopedSpan span(prefix + "command");
    absl::Status status = run.Conduct(budget);
    if (status.ok()) status = CheckReported(run.metrics(), objective);
    status.Update(run.EndLog(status));
    metrics = run.metrics();
    seconds = run.Seconds();
    outcome.busy_seconds += seconds - terms.earlier_seconds;
    if (status.ok()) return true;
    if (!absl::IsUnavailable(status)) return status;
    if (const HostHandle* lost = FirstLost(run.hosts())) RETURN_IF_ERROR(recoveries.AfterLoss(*lost));
    Warn(absl::StrCat(prefix, status.message(), "; running the command again"));
    return false;
  };
  for (bool done = false; !done && outcome.status.ok();) {
    const absl::StatusOr<bool> ended = attempt();
    outcome.status = ended.status();
    done = ended.value_or(false);
  }
  outcome.result = StatusFields(outcome.status);
  if (job.training().has_epochs() || job.training().has_max_steps()) {
    outcome.result[job.training().has_epochs() ? "epochs" : "steps"] =
        NumberJson(outcome.status.ok() ? budget : terms.reached);
  }
  outcome.result.update({{"seconds", seconds}, {"recoveries", recoveries.count()}, {"metrics", metrics}});
  outcome.status.Update(folder.WriteResult(outcome.result));
  if (!terms.in_study()) outcome.status = context.live.ExitStatusFor(outcome.status);
  return outcome;
}

}  // namespace halyard
