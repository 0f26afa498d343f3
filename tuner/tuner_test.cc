#include "tuner/tuner.h"

#include <cmath>
#include <set>

#include "base/random.h"
#include "base/testing.h"
#include "job/job.h"
#include "tuner/study_log.h"

namespace halyard {
namespace {

constexpr char kStudy[] = R"({
  "data": {"train": {"synthetic": {"examples": 1, "shape": [1], "classes": 1}}},
  "model": {"layers": [{"dense": {"units": 1}}], "loss": "mse", "metrics": ["accuracy"]},
  "optimizer": "sgd",
  "training": {"epochs": 9},
  "tune": {"max_trials": 27, "space": {"optimizer.learning_rate": {"log_uniform": {"min": 1e-4, "max": 1}}}}
})";

absl::StatusOr<Tuner> MakeTuner(const std::vector<std::string>& overrides = {}) {
  return Tuner::Create(LoadJob(WriteTestFile(ScratchFolder() / "study.json", kStudy), overrides).value());
}

double Rate(const Trial& trial) { return trial.parameters.value("optimizer.learning_rate", 0.0); }

// Runs up to four at once, finishing in an order set by `seed`. Returns the trials that ran to each budget.
std::map<double, std::set<int>> Drive(Tuner& tuner, const std::function<double(const Trial&)>& objective,
                                      int seed = 0) {
  std::map<double, std::set<int>> ran;
  std::vector<Assignment> running;
  for (int event = 0;; ++event) {
    while (const std::optional<Assignment> work = running.size() < 4 ? tuner.Ask() : std::nullopt) {
      running.push_back(*work);
    }
    if (running.empty()) return ran;
    const auto done = running.begin() + RandomBits(seed, event) % running.size();
    EXPECT_TRUE(ran[done->budget].insert(done->trial).second);
    tuner.Tell(done->trial, objective(tuner.trials()[done->trial]));
    running.erase(done);
  }
}

std::map<double, size_t> Sizes(const std::map<double, std::set<int>>& ran) {
  std::map<double, size_t> sizes;
  for (const auto& [budget, trials] : ran) sizes[budget] = trials.size();
  return sizes;
}

TEST(Tuner, HalvesTheSameWayInAnyOrderOfFinishing) {
  Tuner tuner = MakeTuner().value();
  const auto ran = Drive(tuner, Rate);
  EXPECT_EQ(Sizes(ran), (std::map<double, size_t>{{1, 27}, {3, 9}, {9, 3}}));
  EXPECT_EQ(tuner.Best(), &*std::ranges::min_element(tuner.trials(), {}, Rate));
  Tuner again = MakeTuner().value();
  EXPECT_EQ(Drive(again, Rate, 1), ran);
}

TEST(Tuner, MaximizesAnAccuracy) {
  Tuner tuner = MakeTuner({"tune.objective=accuracy"}).value();
  Drive(tuner, Rate);
  EXPECT_EQ(tuner.ObjectiveOf(*tuner.Best()), Rate(std::ranges::max(tuner.trials(), {}, Rate)));
}

TEST(Tuner, AFailedTrialIsNeverPromotedAndRanksLast) {
  Tuner tuner = MakeTuner().value();
  const auto ran = Drive(tuner, [](const Trial& trial) { return trial.id == 20 ? 5 : NAN; });
  EXPECT_THAT(ran.at(3), testing::ElementsAre(20));
  EXPECT_EQ(tuner.Leaderboard()[0]->id, 20);
  Tuner hopeless = MakeTuner().value();
  EXPECT_EQ(Drive(hopeless, [](const Trial&) { return NAN; }).size(), 1);
  EXPECT_EQ(hopeless.Best(), nullptr);
}

TEST(Tuner, ASmallSpaceIsTriedOnceOver) {
  Tuner tuner = MakeTuner({R"(tune.space={"training.batch_size": {"integer": {"min": 8, "max": 30, "step": 8}},
                                          "optimizer.type": {"choice": ["sgd", "adam"]}})",
                           "training.epochs=0.9", "tune.scheduler.successive_halving.min_epochs=0.3"})
                    .value();
  EXPECT_EQ(Sizes(Drive(tuner, Rate)), (std::map<double, size_t>{{0.3, 6}, {0.9, 2}}));
  std::set<Json> settings;
  for (const Trial& trial : tuner.trials()) settings.insert(trial.parameters);
  EXPECT_EQ(settings.size(), 6);
}

TEST(Tuner, DrawsLogUniformValuesEvenlyOverDecades) {
  Tuner tuner = MakeTuner({"tune.max_trials=2000"}).value();
  std::vector<int> decades(4);
  while (const auto work = tuner.Ask()) ++decades.at(std::log10(Rate(tuner.trials()[work->trial])) + 4);
  EXPECT_THAT(decades, testing::Each(testing::AllOf(testing::Gt(430), testing::Lt(570))));
}

TEST(Tuner, ASpaceThatDoesNotFitTheJobIsRefused) {
  const std::pair<std::string, std::string> cases[] = {
      {R"(optimizer.learning_rat={"choice": [1]})", "did you mean \"learning_rate\"?"},
      {R"(model.layers.hidden.dense.units={"choice": [1]})", "no entry \"hidden\""},
      {R"(training.batch_size={"uniform": {"min": 8, "max": 64}})", "expected a whole number"},
      {R"(training.batch_size={"choice": [8, 0, 16]})", "expected at least 1"},
      {R"(training.epochs={"choice": [1, 2]})", "cannot be tuned"},
      {R"(optimizer.momentum={"log_uniform": {"min": 0, "max": 1}})", "min above 0"},
      {R"(optimizer.momentum={"choice": []})", "choice is empty"},
  };
  for (const auto& [entry, message] : cases) EXPECT_REFUSED(MakeTuner({"tune.space." + entry}), message);
}

TEST(StudyLog, RemembersResultsAndFailures) {
  const Path file = ScratchFolder() / "study.jsonl";
  const Json setting = {{"a", 0.1}};
  StudyLog first = StudyLog::Open(file).value();
  ASSERT_OK(first.Record({0, 0.3}, setting, {.epochs = 0.3, .metrics = {{"loss", 2.5}}}));
  ASSERT_OK(first.Record({1, 0.3}, setting, {.error = "NaN"}));
  const StudyLog log = StudyLog::Open(file).value();
  EXPECT_EQ(log.Find({0, 0.3}, setting).value()->metrics["loss"], 2.5);
  EXPECT_EQ(log.Find({1, 0.3}, setting).value()->error, "NaN");
  EXPECT_EQ(log.Find({0, 0.9}, setting).value(), nullptr);
  EXPECT_FALSE(log.Find({0, 0.3}, {{"a", 0.2}}).ok());
}

}  // namespace
}  // namespace halyard
