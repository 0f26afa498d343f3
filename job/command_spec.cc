#include "job/command_spec.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "job/json_path.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr absl::string_view kTaken[] = {"name",
                                        "command.",
                                        "tune.",
                                        "training.epochs",
                                        "training.max_steps",
                                        "training.seed",
                                        "topology.ps",
                                        "topology.workers",
                                        "topology.gpus_per_worker"};

}  // namespace

absl::Status CompleteCommand(proto::Job& job) {
  for (const auto& [path, value] : Flatten(ToJson(job))) {
    const auto takes = [&path = path](absl::string_view field) {
      return absl::EndsWith(field, ".") ? absl::StartsWith(path, field) : path == field;
    };
    const bool empty = value == Json::object() && (path == "training" || path == "topology");
    if (!empty && std::ranges::none_of(kTaken, takes)) return BadInput(path, ": a job with a command does not take it");
  }
  if (job.training().has_epochs() && job.training().has_max_steps()) {
    return BadInput("training: a command's budget is in epochs or in max_steps; give one");
  }
  const auto has_nul = [](const std::string& text) { return absl::StrContains(text, '\0'); };
  if (job.command().run(0).empty() || std::ranges::any_of(job.command().run(), has_nul)) {
    return BadInput("command.run: the first word must name a program, and none may hold a NUL");
  }
  for (const auto& [name, value] : job.command().environment()) {
    if (name.empty() || absl::StrContains(name, '=') || has_nul(name + value)) {
      return BadInput("command.environment: \"", name, "\" cannot be set");
    }
  }
  if (job.has_tune() && !job.tune().has_objective())
    return BadInput("tune.objective: name one of the metrics that the command reports");
  if (!job.topology().has_ps()) job.mutable_topology()->set_ps(0);
  if (!job.topology().has_gpus_per_worker()) job.mutable_topology()->set_gpus_per_worker(0);
  if (!job.topology().has_workers()) job.mutable_topology()->set_workers(1);
  return absl::OkStatus();
}

}  // namespace halyard
