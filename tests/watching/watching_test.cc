// What a job shows of itself. tests/counterparts has the same against TensorBoard, MLflow, Prometheus and a browser.
#include <httplib.h>

#include <csignal>
#include <regex>

#include "tests/harness.h"

namespace halyard {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr char kTune[] = R"(tune={"max_trials": 4, "scheduler": {"none": {}},
    "space": {"optimizer.learning_rate": {"log_uniform": {"min": 1e-5, "max": 1e-3}}}})";

// The server whose address a process prints after a label.
class Site {
 public:
  Site(const std::string& output, const std::string& label) {
    std::smatch match;
    EXPECT_TRUE(std::regex_search(output, match, std::regex(label + R"(: (http://127\.0\.0\.1:\d+)/(\?token=)?(\w+))")))
        << output;
    origin_ = match[1];
    token = match[3];
  }

  // Posts if there is a body. The status is 0 without an answer.
  Finished Ask(const std::string& path, const std::string& body = "") const {
    httplib::Client client(origin_);
    client.set_read_timeout(60);
    if (!token.empty()) client.set_bearer_token_auth(token);
    const httplib::Result reply = body.empty() ? client.Get(path) : client.Post(path, body, "application/json");
    return reply ? Finished{reply->status, reply->body} : Finished{0, ""};
  }

  Json Get(const std::string& path) const { return ParseJson(Ask(path).output).value_or(Json()); }

  std::string token;

 private:
  std::string origin_;
};

class Watching : public EndToEnd {
 protected:
  Json Status(const Words& words) {
    Words all = {"status", "--json"};
    all.append_range(words);
    return ParseJson(Halyard(all).output).value_or(Json());
  }

  static Json RoleIn(const Json& status, const std::string& name) {
    for (const Json& role : EntryIn(status, "roles")) {
      if (role["name"] == name) return role;
    }
    return Json::object();
  }

  static Site SiteOf(const Process& process, const std::string& label = "dashboard") {
    EXPECT_TRUE(Says(process, label + ": http"));
    return {process.Output(), label};
  }
};

TEST_F(Watching, ARunEndsWithItsBottleneckAReportAndEvents) {
  const Finished run = Halyard(Job("out", {LocalCluster(1, 2)}));
  ASSERT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output,
              ContainsRegex("\nbottleneck: (input|compute|network|ps|straggler), [0-9]+% of a [^\n]* step; [^\n]+\n$"));
  const Json result = ReadJson("out/result.json");
  EXPECT_GT(result["role_seconds"]["worker 1"]["compute"], 0);
  EXPECT_GT(result["role_seconds"]["ps 0"]["update"], 0);
  EXPECT_THAT(ReadTestFile(folder_ / "out/report.html"), HasSubstr(R"("val_accuracy":[[)"));
  EXPECT_THAT(ReadTestFile(*std::filesystem::directory_iterator(folder_ / "out/tensorboard")),
              testing::AllOf(HasSubstr("val_loss"), HasSubstr("hidden/kernel")));
  EXPECT_FALSE(Exists(folder_ / "out/chief.json"));
  EXPECT_FALSE(Exists(folder_ / "out/trace.json"));
  EXPECT_THAT(Halyard({"status"}).output, HasSubstr("/out: done after"));
  EXPECT_EQ(Halyard({"report", "out", "--out=copy.html"}).status, 0);
  EXPECT_EQ(Halyard({"report", "out", "--out=job.json"}).status, 2);
}

TEST_F(Watching, ATraceHasEveryRoleOnOneClockAndChangesNoBits) {
  const std::string cluster = LocalCluster(1, 2);
  const int64_t steps = Train("traced", {cluster, "--trace"})["steps"];
  Train("plain", {cluster});
  EXPECT_TRUE(Identical("traced", "plain"));
  const Json trace = ReadJson("traced/trace.json");
  std::map<int, std::string> roles;
  std::map<std::string, std::map<std::string, std::vector<Json>>> spans;
  for (const Json& event : trace["traceEvents"]) {
    if (const std::string name = TextIn(EntryIn(event, "args"), "name"); !name.empty()) {
      roles[event["pid"]] = name.substr(0, name.find(" on "));
    }
    if (event["ph"] == "X") spans[roles[event["pid"]]][event["name"]].push_back(event);
  }
  EXPECT_EQ(spans["ps 0"]["update"].size(), steps);
  const Json asked = spans["chief"]["steps 1 to 1"].at(0);
  for (const char* worker : {"worker 0", "worker 1"}) {
    EXPECT_EQ(spans[worker]["push"].size(), steps);
    const Json done = spans[worker]["steps 1 to 1"].at(0);
    EXPECT_GT(done["ts"], asked["ts"]);
    for (int64_t step = 0; step < steps; ++step) {
      const Json& push = spans[worker]["push"].at(step);
      const double end = NumberIn(push, "ts") + NumberIn(push, "dur");
      EXPECT_TRUE(std::ranges::any_of(spans[worker]["pull"], [&](const Json& pull) { return pull["ts"] == end; }));
    }
    EXPECT_LT(spans[worker]["push"][0]["ts"], spans["ps 0"]["update"][0]["ts"]);
  }
}

TEST_F(Watching, StatusSaysWhoWaitsForAFrozenWorker) {
  const auto chief = Start("halyard", Job("out", {LocalCluster(1, 2), kEndless}));
  ASSERT_TRUE(Advances("out"));
  EXPECT_THAT(Halyard({"status", "out"}).output,
              ContainsRegex("worker 1 +localhost:[0-9]+ +[0-9]+ +working +step [0-9]"));
  const pid_t frozen = PidOf("out", "worker", 1);
  // It may freeze between two leases, when no one waits for it.
  EXPECT_TRUE(Eventually([&] {
    kill(frozen, SIGSTOP);
    const Json status = Status({"out"});
    kill(frozen, SIGCONT);
    return RoleIn(status, "worker 1")["state"] == "silent" &&
           RoleIn(status, "worker 0")["waits_for"] == Json::array({"worker 1"}) &&
           RoleIn(status, "ps 0")["waits_for"] == Json::array({"worker 1"}) &&
           JsonText(RoleIn(status, "chief")["waits_for"]).contains("worker 1");
  }));
  chief->Signal(SIGSTOP);
  EXPECT_THAT(Halyard({"status", "out"}).output, HasSubstr("does not answer"));
  chief->Signal(SIGKILL);
  chief->Wait();
  EXPECT_THAT(Halyard({"status", "out"}).output, HasSubstr("/out: unfinished after"));
}

TEST_F(Watching, StatusNamesARoleThatNeverCameToThoseWithTheCredential) {
  const std::string cluster = ExternalCluster(1, 1);
  const auto chief = Start("halyard", Job("out", {cluster}));
  const auto worker = Start("worker", {cluster, "--index=0"});
  ASSERT_TRUE(Says(*chief, "more for ps 0"));
  ASSERT_TRUE(Eventually([&] { return RoleIn(Status({cluster}), "worker 0")["state"] == "idle"; }));
  const Json status = Status({"out"});
  EXPECT_EQ(RoleIn(status, "ps 0")["state"], "absent");
  EXPECT_THAT(JsonText(RoleIn(status, "chief")["waits_for"]), HasSubstr("ps 0 at"));
  ASSERT_EQ(Halyard({"credential", "new", "--credential=other.pem"}).status, 0);
  const Finished stranger = Halyard({"status", cluster, "--credential=other.pem"});
  EXPECT_EQ(stranger.status, 1);
  EXPECT_THAT(stranger.output, HasSubstr("another credential"));
}

TEST_F(Watching, TheDashboardStopsATrialAndThenTheStudyForThoseWithItsToken) {
  const auto chief = Start("halyard", Job("out", {LocalCluster(1, 1), kEndless, kTune, "--dashboard", "--metrics=0"}));
  const Site site = SiteOf(*chief);
  ASSERT_TRUE(Advances("out/trials/0"));
  for (const std::string& token : {std::string(), std::string(site.token.size(), '0')}) {
    Site stranger = site;
    stranger.token = token;
    for (const char* path : {"/", "/api/job", "/api/status"}) EXPECT_EQ(stranger.Ask(path).status, 401);
    EXPECT_EQ(stranger.Ask("/api/stop", "{}").status, 401);
  }
  EXPECT_THAT(SiteOf(*chief, "metrics").Ask("/metrics").output,
              testing::AllOf(HasSubstr(R"(halyard_role_up{role="ps",index="0"} 1)"),
                             HasSubstr(R"(halyard_run_step{trial="0"})")));
  for (const char* order :
       {R"({"trial": 3})", R"({"trail": 0})", R"({"trial": null})", R"({"trial": 4294967296})", "[]", "{"}) {
    EXPECT_EQ(site.Ask("/api/stop", order).status, 400) << order;
  }
  EXPECT_EQ(site.Ask("/api/stop", R"({"trial": 0})").status, 200);
  ASSERT_TRUE(Advances("out/trials/1"));
  EXPECT_TRUE(Eventually([&] { return site.Get("/api/job")["study"]["counts"]["stopped"] == 1; }));
  EXPECT_EQ(site.Ask("/api/stop", "{}").status, 200);
  EXPECT_EQ(chief->Wait(), 0) << chief->Output();
  const Json result = ReadJson("out/result.json");
  EXPECT_EQ(result["status"], "interrupted");
  EXPECT_EQ(result["trials"][0]["status"], "stopped");
  EXPECT_EQ(result["trials"][1]["status"], "interrupted");
}

TEST_F(Watching, BadFlagsAreRefusedBeforeAJobFolderIsMade) {
  int port = 0;
  const Descriptor busy = ListenOnAnyPort(port);
  for (const char* flag : {"--dashboard=", "--metrics=", "--health="}) {
    for (const std::string& value : {absl::StrCat(port), std::string("eighty")}) {
      const Finished refused = Halyard(Job("out", {flag + value}));
      EXPECT_EQ(refused.status, 2);
      EXPECT_THAT(refused.output, HasSubstr(value));
    }
  }
  EXPECT_EQ(Halyard(Job("out", {"--mlflow=file:mlruns"})).status, 2);
  EXPECT_EQ(Start("halyard", Job("out", {"--dashboard"}), {"HALYARD_DASHBOARD_TOKEN=short"})->Wait(), 2);
  EXPECT_FALSE(Exists(folder_ / "out"));
}

TEST_F(Watching, AnMlflowServerInTroubleIsOnlyAWarning) {
  httplib::Server broken;
  std::string authorization;
  broken.Get("/prefix/api/.*", [&](const httplib::Request& request, httplib::Response& response) {
    authorization = request.get_header_value("Authorization");
    response.status = 502;
  });
  const int port = broken.bind_to_any_port("127.0.0.1");
  std::jthread serving([&] { broken.listen_after_bind(); });
  const Finished run = Halyard(Job("out", {absl::StrCat("--mlflow=http://me:secret@127.0.0.1:", port, "/prefix/")}));
  broken.stop();
  serving.join();
  EXPECT_EQ(authorization, "Basic bWU6c2VjcmV0");
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.output, testing::AllOf(HasSubstr("lacks the end of this job (HTTP 502"), Not(HasSubstr("secret"))));
}

TEST_F(Watching, ServeStartsAStudyFromItsFormAndNothingElse) {
  ASSERT_OK(MakeFolders(folder_ / "served"));
  Train("outside");
  std::filesystem::copy(folder_ / "outside/job.json", folder_ / "served/model.json");
  std::filesystem::create_directory_symlink(folder_ / "outside", folder_ / "served/link");
  const auto server = Start("halyard", {"serve", "served"});
  const Site site = SiteOf(*server);
  EXPECT_EQ(site.Get("/api/models"), Json::array({"model.json"}));
  for (const std::string& job : {std::string("../outside"), std::string("link"), (folder_ / "outside").string()}) {
    EXPECT_EQ(site.Ask("/api/job?job=" + job).status, 400) << job;
  }
  const Json form = ParseJson(R"({"model": "model.json", "name": "new", "training": {"epochs": 0.5, "mode": "async"},
      "topology": {"workers": 1, "ps": 1},
      "tune": {"max_trials": 2, "search": {"random": {}}, "space": {"training.batch_size": {"choice": [20, 40]}}}})")
                        .value();
  const std::pair<const char*, const char*> mistakes[] = {
      {R"({"name": "../new"})", "name: "},
      {R"({"model": "../job.json"})", "no job file"},
      {R"({"tune": {"start_from": "../outside"}})", "no such field"},
      {R"({"tune": {"space": {"optimizer.lerning_rate": {"choice": [1]}}}})", "learning_rate"}};
  for (const auto& [change, cause] : mistakes) {
    Json changed = form;
    changed.merge_patch(ParseJson(change).value());
    const Finished refused = site.Ask("/api/start", JsonText(changed));
    EXPECT_EQ(refused.status, 400);
    EXPECT_THAT(refused.output, HasSubstr(cause));
  }
  ASSERT_EQ(site.Ask("/api/start", JsonText(form)).output, R"({"job":"new"})");
  EXPECT_THAT(site.Ask("/api/start", JsonText(form)).output, HasSubstr("exists"));
  ASSERT_TRUE(Eventually([&] { return site.Get("/api/jobs")["jobs"][0]["status"] == "done"; }));
  EXPECT_EQ(site.Get("/api/job?job=new")["study"]["trials"].size(), 2);
  EXPECT_EQ(ReadJson("served/new/trials/1/job.json")["training"]["mode"], "async");
  server->Signal(SIGINT);
  EXPECT_EQ(server->Wait(), 0);
}

}  // namespace
}  // namespace halyard
