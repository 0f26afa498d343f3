#include "absl/strings/str_split.h"
#include "base/testing.h"
#include "chief/report/result_file.h"
#include "chief/report/settings.h"
#include "chief/web/curves.h"
#include "chief/web/page.h"

namespace halyard {
namespace {

Json CurvesOf(const std::string& text, size_t most_points = 100) {
  return ReadCurves(WriteTestFile(ScratchFolder() / "metrics.jsonl", text), most_points, /*most_metrics=*/10);
}

TEST(Curves, OfALongRunKeepBothEndsAndEveryRareEvaluation) {
  std::string text;
  for (int step = 1; step <= 20001; ++step) {
    absl::StrAppend(&text, R"({"step":)", step, R"(,"loss":)", step, step % 1000 == 7 ? R"(,"val_loss":1)" : "", "}\n");
  }
  const Json curves = CurvesOf(text);
  EXPECT_EQ(curves["val_loss"].size(), 20);
  EXPECT_THAT(curves["loss"].size(), testing::AllOf(testing::Gt(50), testing::Le(121)));
  EXPECT_EQ(curves["loss"].front()[0], 1);
  EXPECT_EQ(curves["loss"].back()[3], 20001);
  EXPECT_TRUE(std::ranges::is_sorted(curves["loss"]));
}

TEST(Curves, PassOverDamageAndALineThatIsStillBeingWritten) {
  const Json curves =
      CurvesOf("{\"step\":1,\"loss\":4}\n[1]\n{\"step\":\"x\n\n{\"step\":5,\"loss\":null}\n{\"step\":9,\"loss\":2}");
  EXPECT_EQ(JsonText(curves), R"({"loss":[[1,1,0,4]]})");
  EXPECT_EQ(ReadCurves(ScratchFolder() / "none", 10, 10), Json::object());
}

TEST(Curves, OfACommandGoByItsLines) {
  const Json curves = CurvesOf("{\"step\":70,\"auc\":0.5,\"budget\":1}\n{\"step\":70,\"auc\":0.75,\"budget\":1}\n");
  EXPECT_EQ(JsonText(curves), R"({"auc":[[1,1,0,0.5],[2,2,0,0.75]]})");
}

TEST(Page, KeepsUsersTextWithinItsData) {
  const std::string name = "</script><!--<script>alert(1)</script>";
  const std::string page = Page({{"name", name}});
  const std::vector<std::string> parts = absl::StrSplit(page, "</script>");
  ASSERT_EQ(parts.size(), 4);
  const std::string opening = R"(id="boot">)";
  const std::string data = parts[0].substr(parts[0].find(opening) + opening.size());
  EXPECT_EQ(data.find('<'), std::string::npos);
  EXPECT_EQ(ParseJson(data).value()["name"], name);
}

TEST(PublicJob, HoldsNoKeys) {
  proto::Job job;
  (*job.mutable_command()->mutable_environment())["KEY"] = "hunter2";
  job.mutable_training()->mutable_warm_start()->set_path(":s3,secret_access_key='hunter2:x':bucket/a,b=c");
  const Json shown = PublicJob(job);
  EXPECT_THAT(JsonText(shown), testing::Not(testing::HasSubstr("hunter2")));
  EXPECT_EQ(shown["training"]["warm_start"]["path"], ":s3:bucket/a,b=c");
  EXPECT_EQ(PublicName("/data/a,b=c:d"), "/data/a,b=c:d");
}

TEST(ResultHead, LeavesOutTheTrialsWithoutReadingThem) {
  const Path folder = ScratchFolder();
  EXPECT_TRUE(ReadResultHead(folder).is_null());
  WriteTestFile(folder / "result.json", absl::StrCat("{\n  \"status\": \"done\"", kTrialsOpening, "\n  not JSON"));
  EXPECT_EQ(ReadResultHead(folder), Json({{"status", "done"}}));
  WriteTestFile(folder / "result.json", R"({"status": "do)");
  EXPECT_TRUE(ReadResultHead(folder).is_null());
}

}  // namespace
}  // namespace halyard
