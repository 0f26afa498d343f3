#include "chief/watch/status.h"

#include <unistd.h>

#include "base/machine.h"
#include "chief/watch/bottleneck.h"
#include "chief/watch/glances.h"

namespace halyard {
namespace {

constexpr double kAnswerSeconds = 1;

using Names = std::vector<std::string>;
using Activity = proto::Sight::Activity;

bool IsIn(Phase phase, const Activity& activity) { return activity.phase() == static_cast<int>(phase); }

std::string Describe(const Activity& activity) {
  if (activity.command() == "train") {
    if (IsIn(Phase::kInput, activity)) return "preparing a batch";
    if (IsIn(Phase::kCompute, activity)) return "computing";
    return IsIn(Phase::kPush, activity) ? "pushing gradients" : "pulling variables";
  }
  static const auto* const words =
      new std::map<std::string, std::string>{{"create_replica", "loading the data and compiling"},
                                             {"warm_up", "loading the data"},
                                             {"create_shard", "creating its shard"},
                                             {"evaluate", "evaluating"},
                                             {"read_state", "sending its shard"},
                                             {"write_state", "restoring its shard"},
                                             {"snapshot", "copying its shard"},
                                             {"program", "running the command"}};
  const auto found = words->find(activity.command());
  return found != words->end() ? found->second : "answering the chief";
}

// The hosts' answers, and what follows from them.
class Scene {
 public:
  explicit Scene(const Hosts& hosts) {
    std::vector<std::optional<Glimpse>> glimpses = GlanceAt(hosts, kAnswerSeconds);
    for (size_t i = 0; i < hosts.size(); ++i) {
      if (glimpses[i]) sights_[hosts[i]->member().Name()] = std::move(glimpses[i]->sight);
    }
  }

  bool Answered(const std::string& host) const { return sights_.contains(host); }

  // What a host does that belongs to no run that is listed, as while one stands up. Null if there is nothing.
  const Activity* AnyActivity(const std::string& host) const {
    return Answered(host) && !sights_.at(host).activities().empty() ? &sights_.at(host).activities(0) : nullptr;
  }

  // Null between leases. Hosts in one process see each other's tasks, so it goes by the replica's number too.
  const Activity* OfReplica(const LiveJob::Run& run, int replica) const {
    if (!Answered(run.workers[replica])) return nullptr;
    for (const Activity& activity : sights_.at(run.workers[replica]).activities()) {
      const bool is_shards = activity.command().ends_with("_state") || activity.command() == "tally";
      if (activity.group().starts_with(run.group) && activity.task() == replica && !is_shards) return &activity;
    }
    return nullptr;
  }

  // The run's workers whose gradients the shards lack: those that are silent or, if none is, those at work.
  Names Behind(const LiveJob::Run& run) const {
    Names behind = Silent(run.workers);
    if (!behind.empty()) return behind;
    for (size_t replica = 0; replica < run.workers.size(); ++replica) {
      const Activity* activity = OfReplica(run, replica);
      if (activity != nullptr && activity->command() == "train" && !IsIn(Phase::kPull, *activity)) {
        behind.push_back(run.workers[replica]);
      }
    }
    return behind;
  }

  Names AwaitedBy(const LiveJob::Run& run, const Names& behind, const Activity& activity) const {
    if (activity.command() != "train" || IsIn(Phase::kInput, activity) || IsIn(Phase::kCompute, activity)) return {};
    Names awaited = Silent(run.holders);
    if (awaited.empty() && IsIn(Phase::kPull, activity)) awaited = behind;
    return awaited.empty() ? run.holders : awaited;
  }

 private:
  Names Silent(Names hosts) const {
    std::erase_if(hosts, [&](const std::string& host) { return Answered(host); });
    return hosts;
  }

  std::map<std::string, proto::Sight> sights_;
};

struct Work {
  Names doing;
  std::set<std::string> awaited;
  double seconds = 0;
  Json runs = Json::array();
};

std::map<std::string, Work> WorkByHost(const Scene& scene, const std::list<LiveJob::Run>& runs) {
  std::map<std::string, Work> hosts;
  int number = 0;
  for (const LiveJob::Run& run : runs) {
    const Names behind = scene.Behind(run);
    for (size_t replica = 0; replica < run.workers.size(); ++replica) {
      Work& work = hosts[run.workers[replica]];
      if (work.runs.empty() || work.runs.back() != number) work.runs.push_back(number);
      const Activity* activity = scene.OfReplica(run, replica);
      if (activity == nullptr) continue;
      work.doing.push_back(Describe(*activity));
      work.seconds = std::max(work.seconds, activity->seconds());
      const Names awaited = scene.AwaitedBy(run, behind, *activity);
      work.awaited.insert(awaited.begin(), awaited.end());
    }
    for (const std::string& holder : run.holders) {
      if (std::ranges::contains(run.workers, holder)) continue;
      Work& work = hosts[holder];
      work.runs.push_back(number);
      work.doing = {"holding variables"};
      work.awaited.insert(behind.begin(), behind.end());
    }
    ++number;
  }
  return hosts;
}

Json DescribeHost(const HostHandle& host, const Scene& scene, Work work) {
  const std::string name = host.member().Name();
  Json role = {{"address", host.endpoint().address()},
               {"host", host.hello().host_name()},
               {"pid", host.hello().pid()},
               {"cores", host.hello().cores()},
               {"runs", work.runs}};
  if (!scene.Answered(name)) {
    role.update({{"state", "silent"}, {"doing", "not answering"}});
    return role;
  }
  // A lease that it reports is that of another host in its process.
  if (const Activity* other = scene.AnyActivity(name);
      other != nullptr && work.runs.empty() && other->command() != "train") {
    work.doing = {Describe(*other)};
    work.seconds = other->seconds();
  }
  work.awaited.erase(name);
  if (work.doing.empty()) work.awaited = {"chief"};
  const char* state = host.leaving()                            ? "leaving"
                      : host.benched()                          ? "set aside"
                      : work.doing.empty() && work.runs.empty() ? "idle"
                                                                : "working";
  role.update({{"state", state},
               {"doing", work.doing.empty() ? "" : work.doing[0]},
               {"seconds", work.seconds},
               {"waits_for", work.awaited}});
  return role;
}

Json DescribeChief(const proto::Cluster& cluster) {
  Json role = {{"name", "chief"},    {"address", cluster.cluster().chief(0)},
               {"host", HostName()}, {"pid", getpid()},
               {"state", "working"}, {"doing", "leading"},
               {"seconds", 0},       {"waits_for", Json::array()}};
  for (const Patience::Wait& wait : Patience::Waits()) {
    role["waits_for"].push_back(wait.awaited);
    role["seconds"] = std::max(NumberIn(role, "seconds"), wait.seconds);
  }
  return role;
}

Json DescribeRun(const LiveJob::Run& run) {
  return {{"trial", run.trial ? Json(*run.trial) : Json()},
          {"step", run.step},
          {"last_step", run.last_step > 0 ? Json(run.last_step) : Json()},
          {"epochs", run.epochs},
          {"examples_per_second", run.examples_per_second},
          {"recoveries", run.recoveries},
          {"metrics", run.metrics},
          {"workers", run.workers},
          {"shards", run.holders}};
}

}  // namespace

Json StatusOf(const proto::Cluster& cluster, const Roster& roster, const LiveJob& live) {
  const Hosts hosts = roster.Present();
  const Scene scene(hosts);
  const LiveJob::State state = live.Now();
  std::map<std::string, Work> work = WorkByHost(scene, state.runs);
  std::map<Member, Json> roles;
  for (const Member& member : HostsOf(cluster)) {
    const absl::StatusOr<Address> address = AddressOf(cluster, member);
    const std::string last_exit = roster.LastExit(member);
    roles[member] = {{"address", address.ok() ? address->Text() : ""}, {"state", "absent"}, {"doing", last_exit}};
  }
  for (const auto& host : hosts) roles[host->member()] = DescribeHost(*host, scene, work[host->member().Name()]);

  Json status = {{"status", "running"},
                 {"seconds", state.seconds},
                 {"runs", Json::array()},
                 {"roles", Json::array({DescribeChief(cluster)})}};
  for (const LiveJob::Run& run : state.runs) status["runs"].push_back(DescribeRun(run));
  for (const auto& [member, details] : roles) {
    Json role = {{"name", member.Name()}};
    role.update(details);
    if (const auto found = state.profile.hosts.find(member.Name()); found != state.profile.hosts.end()) {
      role["batches"] = found->second.batches;
    }
    status["roles"].push_back(std::move(role));
  }
  if (const std::optional<LiveJob::Study>& study = state.study) {
    status["study"] = {{"objective", study->objective},
                       {"trials", study->trials},
                       {"planned_trials", study->planned_trials ? Json(*study->planned_trials) : Json()},
                       {"best", study->best ? Json(*study->best) : Json()},
                       {"running", study->running}};
  }
  status.update(BottleneckFields(state.profile));
  return status;
}

}  // namespace halyard
