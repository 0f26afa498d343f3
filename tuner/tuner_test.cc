#include "tuner/tuner.h"

#include <cmath>
#include <ctime>
#include <set>

#include "base/random.h"
#include "base/testing.h"
#include "job/job.h"
#include "tuner/importance.h"
#include "tuner/study_log.h"

namespace halyard {
namespace {

using testing::ElementsAre;
using Overrides = std::vector<std::string>;

constexpr char kStudy[] = R"({
  "data": {"train": {"synthetic": {"examples": 1, "shape": [1], "classes": 1}}},
  "model": {"layers": [{"dense": {"units": 1}}], "loss": "mse", "metrics": ["accuracy"]},
  "optimizer": "sgd",
  "training": {"epochs": 9},
  "tune": {"max_trials": 27, "space": {"optimizer.learning_rate": {"log_uniform": {"min": 1e-4, "max": 1}}}}
})";
constexpr char kHalving[] = R"(tune.scheduler={"successive_halving": {}})";
constexpr char kAsha[] = R"(tune.scheduler={"asha": {}})";
constexpr char kHyperband[] = R"(tune.scheduler={"hyperband": {}})";
constexpr char kNone[] = R"(tune.scheduler={"none": {}})";
constexpr const char* kSchedulers[] = {kHalving, kAsha, kHyperband, kNone};
constexpr const char* kSearches[] = {R"(tune.search={"random": {}})", R"(tune.search={"grid": {}})",
                                     R"(tune.search={"tpe": {}})"};

absl::StatusOr<Tuner> MakeTuner(const Overrides& overrides = {}) {
  ASSIGN_OR_RETURN(const proto::Job job, LoadJob(WriteTestFile(ScratchFolder() / "study.json", kStudy), overrides));
  return Tuner::Create(job);
}

using Objective = std::function<double(const Json& parameters, const Assignment&)>;

double Rate(const Json& parameters, const Assignment& = {}) { return parameters.value("optimizer.learning_rate", 0.0); }

// A trial's rank differs from rung to rung.
double Noisy(const Json& parameters, const Assignment& work) {
  return Rate(parameters) * (0.1 + RandomUnit(work.trial, work.budget));
}

// Runs up to `lanes` at once, finishing in an order set by `seed`, and drops losers as a study does. Returns the trials
// that ran to each budget.
std::map<double, std::set<int>> Drive(Tuner& tuner, const Objective& objective, int seed = 0, size_t lanes = 4) {
  std::map<double, std::set<int>> ran;
  for (int event = 0;; ++event) {
    while (const std::optional<Assignment> work = tuner.running().size() < lanes ? tuner.Ask() : std::nullopt) {
      const Trial& trial = tuner.trials()[work->trial];
      EXPECT_TRUE(!trial.error && (trial.results.empty() || trial.has_checkpoint));
    }
    if (tuner.running().empty()) return ran;
    const Assignment done = *std::next(tuner.running().begin(), RandomBits(seed, event) % tuner.running().size());
    EXPECT_TRUE(done.repeat > 0 || ran[done.budget].insert(done.trial).second);
    tuner.Tell(done, objective(tuner.ParametersOf(tuner.trials()[done.trial]), done));
    tuner.TakeLosers();
  }
}

std::map<double, size_t> Sizes(const std::map<double, std::set<int>>& ran) {
  std::map<double, size_t> sizes;
  for (const auto& [budget, trials] : ran) sizes[budget] = trials.size();
  return sizes;
}

std::vector<Json> AllParameters(const Tuner& tuner) {
  std::vector<Json> all(tuner.trials().size());
  std::ranges::transform(tuner.trials(), all.begin(), [&](const Trial& trial) { return tuner.ParametersOf(trial); });
  return all;
}

TEST(Schedule, SynchronousOnesPromoteTheSameTrialsInAnyOrderOfFinishing) {
  const auto some_fail = [](const Json& parameters, const Assignment& work) {
    return RandomUnit(work.budget, work.trial) < 0.15 ? NAN : Noisy(parameters, work);
  };
  for (const char* scheduler : {kHalving, kHyperband}) {
    const Overrides settings = {scheduler, "training.epochs=27", "tune.max_trials=70"};
    Tuner one_at_a_time = MakeTuner(settings).value();
    const auto ran = Drive(one_at_a_time, some_fail, 0, 1);
    for (int seed = 0; seed < 30; ++seed) {
      Tuner tuner = MakeTuner(settings).value();
      EXPECT_EQ(Drive(tuner, some_fail, seed, 2 + seed * seed), ran) << scheduler << seed;
      EXPECT_EQ(tuner.Best()->setting, one_at_a_time.Best()->setting);
    }
  }
}

TEST(Schedule, HalvingPromotesEachRungsBestThird) {
  Tuner tuner = MakeTuner({kHalving}).value();
  auto ran = Drive(tuner, Noisy);
  EXPECT_EQ(Sizes(ran), (std::map<double, size_t>{{1, 27}, {3, 9}, {9, 3}}));
  for (const double rung : {1, 3}) {
    std::vector<int> ranked(ran[rung].begin(), ran[rung].end());
    std::ranges::sort(ranked, {}, [&](int id) { return *tuner.trials()[id].CostAt(rung); });
    EXPECT_EQ(ran[3 * rung], std::set(ranked.begin(), ranked.begin() + ranked.size() / 3));
  }
  EXPECT_EQ(tuner.Plan(27).budget, 27 + 9 * 2 + 3 * 6);
}

TEST(Schedule, HyperbandsBracketsAreThePapers) {
  Tuner tuner = MakeTuner({kHyperband, "training.epochs=81", "tune.max_trials=null"}).value();
  Drive(tuner, Noisy);
  std::map<double, std::map<double, int>> brackets;
  for (const Trial& trial : tuner.trials()) {
    for (const Result& result : trial.results) ++brackets[trial.results[0].budget][result.budget];
  }
  std::string text;
  for (const auto& [first, rungs] : brackets) {
    for (const auto& [budget, trials] : rungs) absl::StrAppend(&text, trials, "@", budget, budget == 81 ? "; " : " ");
  }
  EXPECT_EQ(text, "81@1 27@3 9@9 3@27 1@81; 34@3 11@9 3@27 1@81; 15@9 5@27 1@81; 8@27 2@81; 5@81; ");
  EXPECT_THAT(MakeTuner({kHyperband, "training.epochs=10"})->rungs(), ElementsAre(1, 3, 10));
  // Where a floating-point logarithm comes out just short.
  EXPECT_EQ(MakeTuner({kHyperband, "training.epochs=243"})->rungs().size(), 6);
}

TEST(Schedule, AshaPromotesWithoutWaitingAndKeepsFewCheckpoints) {
  Tuner tuner = MakeTuner({"tune.max_trials=300", kSearches[0]}).value();
  for (int i = 0; i < 4; ++i) tuner.Ask();
  for (const int trial : {1, 2, 3}) tuner.Tell({trial, 1}, trial == 2 ? 0 : 1);
  EXPECT_EQ(tuner.Ask(), (Assignment{2, 3}));
  EXPECT_EQ(tuner.Ask(), (Assignment{4, 1}));
  const auto sizes = Sizes(Drive(tuner, Rate));
  EXPECT_NEAR(sizes.at(3), 110, 15);
  EXPECT_NEAR(sizes.at(9), 42, 10);
  EXPECT_LT(std::ranges::count_if(tuner.trials(), &Trial::has_checkpoint), 160);
  tuner.TakeLosers(/*all=*/true);
  EXPECT_EQ(std::ranges::count_if(tuner.trials(), &Trial::has_checkpoint), 3);
}

TEST(Tuner, AFailedTrialIsNeverPromotedAndRanksLast) {
  for (const char* scheduler : kSchedulers) {
    Tuner tuner = MakeTuner({scheduler}).value();
    Drive(tuner, [](const Json&, const Assignment& work) {
      return work.trial == 5 ? 1e9 : work.trial % 2 == 0 ? NAN : -INFINITY;
    });
    EXPECT_EQ(tuner.Leaderboard()[0]->id, 5);
    EXPECT_EQ(tuner.Best()->reached(), 9) << scheduler;
    Tuner hopeless = MakeTuner({scheduler}).value();
    Drive(hopeless, [](const Json&, const Assignment&) { return NAN; });
    EXPECT_EQ(hopeless.Best(), nullptr);
  }
}

TEST(Tuner, ATrialWhoseCheckpointIsGoneIsNeverPromoted) {
  for (const char* scheduler : {kHalving, kAsha}) {
    Tuner tuner = MakeTuner({scheduler, "tune.max_trials=3"}).value();
    for (int trial = 0; trial < 3; ++trial) tuner.Ask();
    for (int trial = 0; trial < 3; ++trial) tuner.Tell({trial, 1}, trial);
    tuner.TakeLosers();
    ASSERT_EQ(tuner.Ask(), (Assignment{0, 3}));
    tuner.TellCheckpointGone({0, 3});
    EXPECT_EQ(Drive(tuner, Rate), (std::map<double, std::set<int>>{{3, {1}}, {9, {1}}})) << scheduler;
    EXPECT_EQ(tuner.Best()->id, 1);
  }
}

TEST(Tuner, NoSettingRunsTwiceAndAFiniteSpaceEndsWhenUsedUp) {
  const std::string space = R"(tune.space={"training.batch_size": {"integer": {"min": 1, "max": 40, "log": true}},
      "optimizer.type": {"choice": ["sgd", "adam"]},
      "optimizer.momentum": {"choice": [0, 0.9], "when": {"optimizer.type": "sgd"}}})";
  for (const char* search : kSearches) {
    for (const char* scheduler : kSchedulers) {
      Tuner tuner = MakeTuner({space, search, scheduler, "tune.max_trials=500"}).value();
      Drive(tuner,
            [](const Json& parameters, const Assignment&) { return parameters["training.batch_size"].get<double>(); });
      const std::vector<Json> all = AllParameters(tuner);
      EXPECT_EQ(all.size(), 40 * 3);
      EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size()) << search << scheduler;
      for (const Json& each : all) EXPECT_EQ(each.contains("optimizer.momentum"), each["optimizer.type"] == "sgd");
    }
  }
}

TEST(Tuner, ASpaceSmallerThanTheFirstRungStillGivesAFullyTrainedWinner) {
  for (const char* scheduler : kSchedulers) {
    for (const char* choices : {"[0.5]", "[0.5, 0.7]"}) {
      Tuner tuner = MakeTuner({scheduler, "training.epochs=81",
                               absl::StrCat(R"(tune.space={"optimizer.learning_rate": {"choice": )", choices, "}}")})
                        .value();
      Drive(tuner, Rate);
      EXPECT_EQ(tuner.Best()->reached(), 81) << scheduler;
      EXPECT_EQ(tuner.ObjectiveOf(*tuner.Best()), 0.5);
    }
  }
}

TEST(Tuner, InfersTheDirectionOrDemandsIt) {
  Tuner tuner = MakeTuner({"tune.objective=accuracy", kNone}).value();
  Drive(tuner, Rate);
  EXPECT_EQ(tuner.ObjectiveOf(*tuner.Best()),
            Rate(std::ranges::max(AllParameters(tuner), {}, [](const Json& each) { return Rate(each); })));
  const auto parse = [](const char* objective) {
    return ParseJob(
        {{"command", {"train"}}, {"tune", {{"objective", objective}, {"space", {{"x", {{"choice", {1, 2}}}}}}}}}, "/");
  };
  EXPECT_EQ(parse("eval/F1")->tune().direction(), proto::Tune::maximize);
  EXPECT_EQ(parse("valid_rmse")->tune().direction(), proto::Tune::minimize);
  for (const char* unknown : {"score", "glossiness", "neg_log_loss", "accuracy_loss"})
    EXPECT_REFUSED(parse(unknown), "tune.direction");
}

TEST(Tuner, TheJobsOwnSettingComesFirstIfItLiesInTheSpace) {
  const auto first = [](const Overrides& overrides) {
    Tuner tuner = MakeTuner(overrides).value();
    tuner.Ask();
    return JsonText(AllParameters(tuner)[0]);
  };
  EXPECT_EQ(first({}), R"({"optimizer.learning_rate":0.01})");
  EXPECT_EQ(first({R"(tune.space.optimizer={"choice": ["adam", {"type": "sgd", "momentum": 0.9}, {"type": "sgd"}]})"}),
            R"({"optimizer":{"type":"sgd"},"optimizer.learning_rate":0.01})");
  EXPECT_NE(first({"optimizer.learning_rate=2"}), R"({"optimizer.learning_rate":2.0})");
}

TEST(Tuner, EndsAtItsTargetWithTheTrialThatReachedIt) {
  Tuner tuner = MakeTuner({"tune.target=0.5", "tune.max_trials=null"}).value();
  Drive(tuner, [](const Json&, const Assignment& work) { return work.trial == 20 ? 0.5 : 1; }, 0, 1);
  EXPECT_EQ(tuner.trials().size(), 21);
  EXPECT_EQ(tuner.Best()->id, 20);
}

TEST(Tuner, FinalistsAreJudgedOnNewSeedsAlone) {
  Tuner tuner = MakeTuner({kNone, "tune.max_trials=6", R"(tune.finalists={"count": 3, "seeds": 2})"}).value();
  std::set<Assignment> repeats;
  Drive(tuner, [&](const Json&, const Assignment& work) -> double {
    if (work.repeat == 0) return work.trial;
    repeats.insert(work);
    return work.trial == 2 && work.repeat == 1 ? NAN : 10 - work.trial + work.repeat;
  });
  EXPECT_EQ(repeats.size(), 3 * 2);
  EXPECT_EQ(tuner.Best()->id, 1);
  EXPECT_EQ(tuner.MeanOfRepeats(*tuner.Best()), 10.5);
}

TEST(Search, AGridHasRoundValuesAndARandomOneIsEvenOverDecades) {
  Tuner grid = MakeTuner({kSearches[1], kNone, "tune.max_trials=null", "optimizer.learning_rate=0.003"}).value();
  Drive(grid, Rate);
  std::vector<double> rates;
  for (const Json& each : AllParameters(grid)) rates.push_back(Rate(each));
  EXPECT_THAT(rates, ElementsAre(1e-4, 1e-3, 1e-2, 1e-1, 1));
  Tuner random = MakeTuner({kSearches[0], kNone, "tune.max_trials=2000"}).value();
  while (random.Ask()) continue;
  std::vector<int> decades(4);
  for (const Json& each : AllParameters(random)) ++decades.at(std::log10(Rate(each)) + 4);
  EXPECT_THAT(decades, testing::Each(testing::AllOf(testing::Gt(430), testing::Lt(570))));
}

constexpr char kMixedSpace[] = R"(tune.space={"optimizer.type": {"choice": ["adam", "sgd", "rmsprop", "adagrad"]},
    "optimizer.learning_rate": {"cases": {"of": [
        {"when": {"optimizer.type": ["sgd", "adagrad"]}, "log_uniform": {"min": 1e-2, "max": 10}},
        {"log_uniform": {"min": 1e-5, "max": 1e-2}}]}},
    "optimizer.weight_decay": {"uniform": {"min": 0, "max": 1}},
    "model.layers.dense.dense.units": {"integer": {"min": 1, "max": 100}}})";

double Bowl(const Json& parameters, const Assignment&) {
  return (parameters["optimizer.type"] != "rmsprop") + std::abs(std::log10(Rate(parameters)) + 4) +
         std::abs(parameters["model.layers.dense.dense.units"].get<int>() - 70) / 100.0;
}

TEST(Search, TpeBeatsRandomDrawsOnAMixedSpaceWithAnyScheduler) {
  for (const char* scheduler : {kNone, kAsha, kHyperband}) {
    double sums[2] = {};
    for (int seed = 0; seed < 10; ++seed) {
      for (const int tpe : {0, 1}) {
        Tuner tuner = MakeTuner({kMixedSpace, scheduler, kSearches[2 * tpe], "tune.max_trials=80",
                                 absl::StrCat("tune.seed=", seed)})
                          .value();
        Drive(tuner, Bowl);
        sums[tpe] += *tuner.ObjectiveOf(*tuner.Best());
        for (const Json& each : AllParameters(tuner)) {
          ASSERT_EQ(Rate(each) >= 1e-2, each["optimizer.type"] == "sgd" || each["optimizer.type"] == "adagrad") << each;
        }
      }
    }
    EXPECT_LT(sums[1], sums[0] / 2) << scheduler;
  }
}

TEST(Search, TpeStartsFromAnEarlierStudysBestAndNearIt) {
  Tuner earlier = MakeTuner({kMixedSpace, kNone, "tune.max_trials=80"}).value();
  Drive(earlier, Bowl);
  std::vector<Setting> ranked;
  for (const Trial* trial : earlier.Leaderboard()) ranked.push_back(trial->setting);
  double sums[2] = {};
  for (const int learns : {0, 1}) {
    Tuner tuner = MakeTuner({kMixedSpace, kNone, "tune.seed=5", "tune.max_trials=100"}).value();
    if (learns == 1) tuner.LearnFrom(ranked);
    while (tuner.Ask()) continue;
    EXPECT_EQ(tuner.trials()[0].setting == ranked[0], learns == 1);
    for (const Json& each : AllParameters(tuner)) sums[learns] += Bowl(each, {});
  }
  EXPECT_LT(sums[1], 0.75 * sums[0]);
}

TEST(Importance, FindsWhatMatters) {
  Tuner tuner = MakeTuner({kMixedSpace, kSearches[0], "tune.max_trials=200"}).value();
  Drive(tuner, Bowl);
  const auto ranked = Importances(tuner.space(), tuner.trials(), tuner.factor());
  EXPECT_EQ(ranked[0].first, "optimizer.type");
  EXPECT_GT(ranked[0].second, 0.5);
  EXPECT_LT(std::map(ranked.begin(), ranked.end())["optimizer.weight_decay"], 0.05);
}

TEST(Space, OneThatDoesNotFitTheJobIsRefused) {
  const std::pair<std::string, std::string> cases[] = {
      {R"(optimizer.learning_rat={"choice": [1]})", "did you mean \"learning_rate\"?"},
      {R"(model.layers.hidden.dense.units={"choice": [1]})", "no entry \"hidden\""},
      {R"(training.batch_size={"uniform": {"min": 8, "max": 64}})", "expected a whole number"},
      {R"(training.batch_size={"choice": [8, 0, 16]})", "expected at least 1"},
      {R"(training.epochs={"choice": [1, 2]})", "cannot be tuned unless"},
      {R"(data.shuffle={"choice": [true, false]})", "only augment"},
      {R"(optimizer.momentum={"log_uniform": {"min": 0, "max": 1}})", "min above 0"},
      {R"(optimizer.momentum={"choice": []})", "choice is empty"},
      {R"(optimizer.momentum={"choice": [0], "when": {"optimizer.tpye": "sgd"}})", "the space has no"},
      {R"(optimizer.momentum={"choice": [0], "when": {"optimizer.learning_rate": 0.1}})", "not among the choices"},
      {R"(optimizer.momentum={"choice": [0], "when": {"optimizer.momentum": 0}})", "depends on itself"},
  };
  for (const auto& [entry, message] : cases) EXPECT_REFUSED(MakeTuner({"tune.space." + entry}), message);
  EXPECT_REFUSED(MakeTuner({"tune.max_trials=null"}), "needs an end");
}

TEST(StudyLog, AStudyThatIsReadBackAtAnyPointGoesOnAsIfNeverStopped) {
  for (const char* scheduler : kSchedulers) {
    const Overrides settings = {kMixedSpace, scheduler, "tune.max_trials=14", "tune.finalists={}"};
    const auto result_of = [](const Tuner& tuner, const Assignment& work) -> Json {
      if (work.trial == 3) return {{"error", "it broke"}};
      return {{"metrics", {{"loss", Noisy(tuner.ParametersOf(tuner.trials()[work.trial]), work)}}}};
    };
    const auto run = [&](bool reopens) {
      const Path file = ScratchFolder() / "study.jsonl";
      StudyLog log = StudyLog::Open(file, MakeTuner(settings).value()).value();
      const auto crash = [&] {
        if (reopens) log = StudyLog::Open(file, MakeTuner(settings).value()).value();
      };
      while (const std::optional<Assignment> work = log.tuner().Ask()) {
        EXPECT_OK(log.RecordStart(*work, 0));
        crash();
        EXPECT_THAT(log.tuner().running(), ElementsAre(*work));
        EXPECT_OK(log.RecordResult(*work, result_of(log.tuner(), *work), 0));
        crash();
      }
      EXPECT_EQ(log.first_error(), "trial 3: it broke");
      return ReadTestFile(file);
    };
    EXPECT_EQ(run(true), run(false)) << scheduler;
  }
}

TEST(StudyLog, ALineThatMakesNoSenseIsAnErrorThatNamesIt) {
  const Path file = WriteTestFile(ScratchFolder() / "study.jsonl", R"({"event": "result", "trial": 0, "budget": 1})"
                                                                   "\n");
  EXPECT_THAT(StudyLog::Read(file, MakeTuner().value()).status().ToString(),
              testing::HasSubstr("line 1: it ends what was never started"));
}

TEST(Hyperband, SpendsNoTimeOnBracketsThatHaveNotBegun) {
  Tuner tuner = MakeTuner({kHyperband, "training.epochs=3", "tune.max_trials=null", "tune.max_seconds=1000"}).value();
  const std::clock_t start = std::clock();
  for (int i = 0; i < 5000; ++i) tuner.TakeLosers();
  // A walk through the million trials that may yet come takes milliseconds.
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC);
}

}  // namespace
}  // namespace halyard
