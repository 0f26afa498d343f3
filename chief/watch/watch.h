#pragma once

#include <memory>

#include "chief/roster.h"
#include "chief/watch/chief_line.h"
#include "chief/watch/live_job.h"
#include "chief/watch/options.h"

namespace halyard {

class HttpServer;
class MlflowMirror;
class Timeline;

// All the ways in which a chief shows its job. Once they have started, none of them can fail the job. The chief calls
// the first four methods in order, and any thread the others.
class Watch {
 public:
  Watch(const proto::Cluster& cluster, const Roster& roster);
  ~Watch();

  // Bad input if a port is busy, or the MLflow URI makes no sense.
  absl::Status Start(const WatchOptions& options);

  // `name` is what users call the folder.
  void BeginJob(const Path& folder, const std::string& name, const ChiefCard& card);

  // The hosts are there, and have been given nothing to do yet. A finished job never gets here.
  void BeginWork();

  void EndJob();

  LiveJob& live() { return live_; }

  // A request is {"ask": "status"}, or {"ask": "stop"} with or without a "trial".
  absl::StatusOr<Json> Answer(const Json& request);

 private:
  absl::Status ServeDashboard(const Address& address);
  absl::Status ServeMetrics(const Address& address);
  void LetPagesCatchUp();

  const proto::Cluster& cluster_;
  const Roster& roster_;
  LiveJob live_;
  bool trace_ = false;
  bool has_worked_ = false;

  // Guards the next five.
  std::mutex mutex_;
  Path folder_;
  std::string name_;
  bool ended_ = false;
  // Whether a live page has been told of the end, and when one last asked.
  bool end_is_shown_ = false;
  std::optional<Stopwatch> since_page_asked_;

  std::unique_ptr<Timeline> timeline_;
  std::unique_ptr<MlflowMirror> mlflow_;
  // Last, so that their handlers end first.
  std::unique_ptr<HttpServer> dashboard_;
  std::unique_ptr<HttpServer> metrics_;
};

}  // namespace halyard
