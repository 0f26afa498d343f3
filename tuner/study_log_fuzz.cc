#include "base/fuzzing.h"
#include "base/testing.h"
#include "job/job.h"
#include "tuner/study_log.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() {
  return {R"({"event": "earlier", "parameters": [{"x": 3}]}
{"event": "start", "trial": 0, "budget": 1, "seconds": 0, "parameters": {"x": 1}}
{"event": "start", "trial": 1, "budget": 1, "seconds": 0, "parameters": {"x": 2}}
{"event": "result", "trial": 0, "budget": 1, "seconds": 1, "result": {"steps": 4, "metrics": {"loss": 2}}}
{"event": "result", "trial": 1, "budget": 1, "seconds": 1, "result": {"error": "no"}}
{"event": "start", "trial": 0, "budget": 3, "seconds": 1, "parameters": {"x": 1}}
{"event": "checkpoint_gone", "trial": 0, "budget": 3, "seconds": 2}
)"};
}

// Whatever log is accepted, the study can be run to its end.
bool Fuzz(absl::string_view input) {
  static const auto* const file = new Path(ScratchFolder() / "study.jsonl");
  constexpr char kJob[] = R"({"command": ["a"], "training": {"epochs": 3},
      "tune": {"objective": "loss", "finalists": {}, "space": {"x": {"integer": {"min": 1, "max": 8}}}}})";
  absl::StatusOr<StudyLog> log = StudyLog::Read(WriteTestFile(*file, input),
                                                Tuner::Create(ParseJob(ParseJson(kJob).value(), "/").value()).value());
  if (!log.ok()) return false;
  Tuner& tuner = log->tuner();
  int runs = 0;
  for (; (tuner.Ask() || !tuner.running().empty()) && runs < 1000; ++runs)
    tuner.Tell(Assignment(*tuner.running().begin()), runs);
  EXPECT_LT(runs, 1000);
  return true;
}

}  // namespace halyard
