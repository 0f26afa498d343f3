#include "chief/commands/command_environment.h"

#include "absl/strings/str_join.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

// A card's id starts with the hexadecimal digits of its UUID.
std::string CudaName(const std::string& id) {
  std::string name = id.substr(0, id.find('/'));
  for (const size_t dash : {20, 16, 12, 8}) name.insert(std::min(dash, name.size()), "-");
  return "GPU-" + name;
}

std::string HostOf(const ProgramMember& member) { return Address::Parse(member.host->endpoint().address())->host; }

}  // namespace

std::vector<ProgramMember> MembersOf(const Placement& placement) {
  std::vector<ProgramMember> members;
  const int ps = placement.demand.ps > 0 ? placement.holders.size() : 0;
  if (ps > 0) members.push_back({placement.workers[0], "chief"});
  const size_t gpus_each = placement.gpus.size() / placement.workers.size();
  for (int index = 0; index < placement.workers.size(); ++index) {
    ProgramMember& worker = members.emplace_back(placement.workers[index], "worker", index);
    for (size_t gpu = 0; gpu < gpus_each; ++gpu)
      worker.gpus.push_back(CudaName(placement.gpus[index * gpus_each + gpu].card().id()));
  }
  for (int index = 0; index < ps; ++index) members.push_back({placement.holders[index], "ps", index});
  return members;
}

proto::Program ProgramFor(const proto::Job& job, const TrialTerms& terms, double budget,
                          const std::vector<ProgramMember>& members, int index) {
  proto::Program program = job.command();
  program.clear_parameters();
  auto& environment = *program.mutable_environment();
  const auto set = [&](const char* name, const Json& value) {
    environment[name] = value.is_string() ? value.get<std::string>() : JsonText(value);
  };
  set("HALYARD_PARAMETERS", ToJson(job.command().parameters()));
  set("HALYARD_TRIAL", terms.trial);
  set("HALYARD_SEED", job.training().seed());
  if (job.training().has_epochs() || job.training().has_max_steps()) {
    set("HALYARD_BUDGET", NumberJson(budget));
    set("HALYARD_BUDGET_DONE", NumberJson(terms.reached));
    set("HALYARD_BUDGET_UNIT", job.training().has_epochs() ? "epochs" : "steps");
  }
  const ProgramMember& own = members[index];
  Json config;
  for (const ProgramMember& member : members)
    config["cluster"][member.type].push_back(Address{HostOf(member), member.port}.Text());
  config["task"] = {{"type", own.type}, {"index", own.index}};
  set("TF_CONFIG", config);
  if (members[0].type == "worker") {
    set("MASTER_ADDR", HostOf(members[0]));
    set("MASTER_PORT", members[0].port);
    set("RANK", index);
    set("WORLD_SIZE", members.size());
  }
  if (!own.gpus.empty()) set("CUDA_VISIBLE_DEVICES", absl::StrJoin(own.gpus, ","));
  return program;
}

}  // namespace halyard
