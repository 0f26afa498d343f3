#include "chief/watch/prometheus.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <deque>

namespace halyard {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// One metric's samples. By Prometheus's convention, a name that ends in _total is a counter's.
class Family {
 public:
  Family(const std::string& name, const char* help)
      : family_{"halyard_" + name, help,
                name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge} {}

  void Add(double value, Labels labels = {}) {
    prometheus::ClientMetric& sample = family_.metric.emplace_back();
    sample.label = std::move(labels);
    sample.counter.value = sample.gauge.value = value;
  }

  const prometheus::MetricFamily& family() const { return family_; }

 private:
  prometheus::MetricFamily family_;
};

using Page = std::deque<Family>;

void AddRoles(const proto::Cluster& cluster, const Roster& roster, const StepProfile& profile, Page& page) {
  std::map<Member, bool> present;
  for (const Member& member : HostsOf(cluster)) present[member] = false;
  for (const auto& host : roster.Present()) present[host->member()] = true;
  Family& up = page.emplace_back("role_up", "Whether the role is connected to the chief.");
  Family& batches = page.emplace_back("role_batches_total", "The steps that a worker has had a part in.");
  Family& seconds = page.emplace_back("role_seconds_total", "A role's time in each phase of training steps.");
  for (const auto& [member, is_present] : present) {
    const prometheus::ClientMetric::Label role = {"role", std::string(RoleName(member.role))};
    const prometheus::ClientMetric::Label index = {"index", absl::StrCat(member.index)};
    up.Add(is_present, {role, index});
    const auto found = profile.hosts.find(member.Name());
    if (found == profile.hosts.end()) continue;
    const StepProfile::Host& host = found->second;
    if (host.busy_seconds > 0) seconds.Add(host.busy_seconds, {role, index, {"phase", "update"}});
    if (host.batches == 0) continue;
    batches.Add(host.batches, {role, index});
    for (size_t i = 0; i < kPhaseNames.size(); ++i)
      seconds.Add(host.phases[i], {role, index, {"phase", kPhaseNames[i]}});
  }
}

void AddRuns(const std::list<LiveJob::Run>& runs, Page& page) {
  Family& step = page.emplace_back("run_step", "The updates that a run has applied.");
  Family& epochs = page.emplace_back("run_epochs", "The same in epochs.");
  Family& recoveries = page.emplace_back("run_recoveries", "The failures that a run has recovered from.");
  Family& metric = page.emplace_back("run_metric", "The latest value of each of a run's metrics.");
  // A finalist's repeats run side by side, and no two samples may have the same labels.
  std::set<std::optional<int>> seen;
  for (const LiveJob::Run& run : runs) {
    if (!seen.insert(run.trial).second) continue;
    Labels labels;
    if (run.trial) labels.push_back({"trial", absl::StrCat(*run.trial)});
    step.Add(run.step, labels);
    epochs.Add(run.epochs, labels);
    recoveries.Add(run.recoveries, labels);
    labels.push_back({"name", ""});
    for (const auto& [name, value] : run.metrics.items()) {
      labels.back().value = name;
      if (value.is_number()) metric.Add(value, labels);
    }
  }
}

}  // namespace

std::string PrometheusText(const proto::Cluster& cluster, const Roster& roster, const LiveJob& live) {
  const LiveJob::State state = live.Now();
  Page page;
  page.emplace_back("steps_total", "The updates of all runs since this chief started.").Add(state.profile.steps);
  page.emplace_back("examples_total", "The examples that those trained on.").Add(state.examples);
  Family& causes = page.emplace_back("step_seconds_total", "The time of those updates, by where it went.");
  for (size_t i = 0; i < kCauseNames.size(); ++i) causes.Add(state.profile.seconds[i], {{"cause", kCauseNames[i]}});
  double longest_wait = 0;
  for (const Patience::Wait& wait : Patience::Waits()) longest_wait = std::max(longest_wait, wait.seconds);
  page.emplace_back("waiting_seconds", "The chief's longest wait for a role that is in progress.").Add(longest_wait);
  AddRoles(cluster, roster, state.profile, page);
  AddRuns(state.runs, page);
  if (const std::optional<LiveJob::Study>& study = state.study) {
    page.emplace_back("study_trials", "The trials that have been started.").Add(study->trials);
    page.emplace_back("study_running_trials", "Those that run or are about to.").Add(study->running.size());
    if (study->best) {
      page.emplace_back("study_best", "The objective of the best trial.")
          .Add(*study->best, {{"name", study->objective}});
    }
  }
  std::vector<prometheus::MetricFamily> families;
  for (const Family& family : page) families.push_back(family.family());
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace halyard
