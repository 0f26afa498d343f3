#include "chief/mlflow/run.h"

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/console.h"
#include "base/hash.h"
#include "chief/report/settings.h"

namespace halyard {
namespace {

constexpr char kStateFile[] = "mlflow.json";
constexpr char kKeyTag[] = "halyard.key";
// The server's limits.
constexpr size_t kMostMetricsAtOnce = 1000;
constexpr size_t kMostTextsAtOnce = 100;
constexpr size_t kLongestKey = 250;
constexpr size_t kLongestText = 5000;
// A model of thousands of layers has more, which job.json holds.
constexpr size_t kMostParameters = 1000;

int64_t NowMilliseconds() { return absl::ToUnixMillis(absl::Now()); }

Json Texts(const std::map<std::string, Json>& values) {
  Json items = Json::array();
  for (const auto& [name, value] : values) {
    if (items.size() == kMostParameters) break;
    const std::string text = value.is_string() ? value.get<std::string>() : JsonText(value);
    items.push_back({{"key", MlflowKey(name)}, {"value", text.substr(0, kLongestText)}});
  }
  return items;
}

}  // namespace

std::string MlflowKey(const std::string& name) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '-' || c == ' '; };
  // The server may use a key as a file's path.
  const Path path = name;
  if (std::ranges::all_of(name, [&](char c) { return is_plain(c) || c == '.' || c == '/'; }) &&
      name.size() <= kLongestKey && path.has_filename() && path.is_relative() && !name.starts_with('.') &&
      path.lexically_normal().string() == name) {
    return name;
  }
  std::string key = name.substr(0, kLongestKey - 9);
  std::ranges::replace_if(key, std::not_fn(is_plain), '_');
  return key + "-" + Hex(StableHash(name)).substr(0, 8);
}

MlflowRun::MlflowRun(MlflowClient& client, Subject subject)
    : client_(client),
      subject_(std::move(subject)),
      state_(ReadJsonFile(subject_.folder / kStateFile).value_or(Json())),
      tail_(subject_.folder / "metrics.jsonl") {
  if (TextIn(state_, "server") != client_.uri() || TextIn(state_, "parent") != subject_.parent) Forget();
}

void MlflowRun::Forget() {
  state_ = {{"server", client_.uri()}, {"parent", subject_.parent}};
  tail_ = LogTail(subject_.folder / "metrics.jsonl");
  sent_parameters_ = false;
}

absl::Status MlflowRun::Remember(const Json& changes) {
  state_.update(changes);
  return WriteJsonFile(subject_.folder / kStateFile, state_, Durability::kProcessCrash);
}

bool MlflowRun::HasEnded(const Ending& ending) const {
  return ending.status != "RUNNING" && TextIn(state_, "status") == ending.status &&
         TextIn(state_, "stamp") == ending.stamp;
}

absl::Status MlflowRun::Sync(const Ending& ending) {
  if (HasEnded(ending)) return absl::OkStatus();
  absl::Status status = SyncOnce(ending);
  if (!absl::IsNotFound(status) || id().empty()) return status;
  // The server has lost the run, so it gets a new one with everything.
  Forget();
  return SyncOnce(ending);
}

absl::Status MlflowRun::SyncOnce(const Ending& ending) {
  if (id().empty()) RETURN_IF_ERROR(Create());
  if (!sent_parameters_) RETURN_IF_ERROR(SendParameters());
  sent_parameters_ = true;
  RETURN_IF_ERROR(SendMetrics());
  return ending.status == "RUNNING" && TextIn(state_, "status") == "RUNNING" ? absl::OkStatus() : SendEnding(ending);
}

absl::Status MlflowRun::Create() {
  Json run;
  if (state_.contains("key")) {
    // An earlier request may have arrived, though its answer did not.
    const std::string filter = absl::StrCat("tags.`", kKeyTag, "` = '", TextIn(state_, "key"), "'");
    ASSIGN_OR_RETURN(
        const Json found,
        client_.Post("runs/search", {{"experiment_ids", Json::array({subject_.experiment})}, {"filter", filter}}));
    if (const Json& runs = EntryIn(found, "runs"); runs.is_array() && !runs.empty()) run = runs[0];
  } else {
    RETURN_IF_ERROR(Remember({{"key", UniqueId()}, {"start_time", NowMilliseconds()}}));
  }
  if (run.is_null()) {
    std::map<std::string, Json> tags = subject_.tags;
    tags[kKeyTag] = TextIn(state_, "key");
    if (!subject_.parent.empty()) tags["mlflow.parentRunId"] = subject_.parent;
    ASSIGN_OR_RETURN(const Json created,
                     client_.Post("runs/create", {{"experiment_id", subject_.experiment},
                                                  {"run_name", subject_.name.substr(0, kLongestKey)},
                                                  {"start_time", EntryIn(state_, "start_time")},
                                                  {"tags", Texts(tags)}}));
    run = EntryIn(created, "run");
  }
  const Json& info = EntryIn(run, "info");
  if (TextIn(info, "run_id").empty()) return Lost("its answer is not that of an MLflow server");
  return Remember(
      {{"run_id", TextIn(info, "run_id")}, {"artifacts", TextIn(info, "artifact_uri")}, {"status", "RUNNING"}});
}

absl::Status MlflowRun::Send(const char* kind, const Json& items, size_t most_at_once) {
  for (size_t at = 0; at < items.size(); at += most_at_once) {
    const Json batch(items.begin() + at, items.begin() + std::min(items.size(), at + most_at_once));
    RETURN_IF_ERROR(client_.Post("runs/log-batch", {{"run_id", id()}, {kind, batch}}).status());
  }
  return absl::OkStatus();
}

absl::Status MlflowRun::SendParameters() {
  const Json parameters = Texts(subject_.parameters);
  if (absl::Status status = Send("params", parameters, kMostTextsAtOnce); !absl::IsInvalidArgument(status))
    return status;
  // A parameter can never change, so a continued job's new budget or topology becomes a tag.
  for (const Json& parameter : parameters) {
    const absl::Status status = Send("params", Json::array({parameter}), 1);
    RETURN_IF_ERROR(absl::IsInvalidArgument(status) ? Send("tags", Json::array({parameter}), 1) : status);
  }
  return absl::OkStatus();
}

// The server drops a metric that it has already, so one that is sent again must have the same time.
Json MlflowRun::Metric(const std::string& name, const Json& value, double step, double seconds) const {
  return {{"key", MlflowKey(name)},
          {"value", value},
          {"step", static_cast<int64_t>(step)},
          {"timestamp", static_cast<int64_t>(NumberIn(state_, "start_time") + 1000 * seconds)}};
}

absl::Status MlflowRun::SendMetrics() {
  constexpr size_t kLinesAtOnce = 200;
  while (true) {
    LogTail ahead = tail_;
    const std::vector<LogTail::Record> records = ahead.Next(kLinesAtOnce);
    if (records.empty()) return absl::OkStatus();
    Json metrics = Json::array();
    double sent_step = NumberIn(state_, "step");
    for (const auto& [line, record] : records) {
      // MLflow cannot take a point back, so steps that are done again after a failure keep their first values.
      const double step = subject_.is_command ? line : NumberIn(record, "step");
      if (step <= sent_step || !record.is_object()) continue;
      sent_step = step;
      const Json measurements = MeasurementsIn(record);
      for (const auto& [name, value] : measurements.items()) {
        metrics.push_back(Metric(name, value, step, NumberIn(record, "seconds")));
      }
    }
    RETURN_IF_ERROR(Send("metrics", metrics, kMostMetricsAtOnce));
    if (!metrics.empty()) RETURN_IF_ERROR(Remember({{"step", sent_step}}));
    tail_ = ahead;
  }
}

absl::Status MlflowRun::SendEnding(const Ending& ending) {
  Json metrics = Json::array();
  for (const auto& [name, value] : ending.metrics.items()) {
    if (value.is_number()) {
      metrics.push_back(Metric(name, value, NumberIn(state_, "step"), NumberIn(ending.metrics, "seconds")));
    }
  }
  RETURN_IF_ERROR(Send("metrics", metrics, kMostMetricsAtOnce));
  RETURN_IF_ERROR(Send("tags", Texts(ending.tags), kMostTextsAtOnce));
  if (ending.upload) {
    const std::string store = TextIn(state_, "artifacts");
    absl::string_view path = store;
    if (absl::ConsumePrefix(&path, "mlflow-artifacts:")) {
      if (absl::ConsumePrefix(&path, "//")) path.remove_prefix(std::min(path.find('/'), path.size()));
      RETURN_IF_ERROR(ending.upload(std::string(absl::StripPrefix(path, "/"))));
    } else {
      Warn(absl::StrCat("warning: the model is not logged, since MLflow keeps this experiment's files in ", store,
                        " and does not take them itself (mlflow server --serve-artifacts)"));
    }
  }
  Json update = {{"run_id", id()}, {"status", ending.status}};
  if (ending.status != "RUNNING") update["end_time"] = NowMilliseconds();
  RETURN_IF_ERROR(client_.Post("runs/update", update).status());
  return Remember({{"status", ending.status}, {"stamp", ending.stamp}});
}

}  // namespace halyard
