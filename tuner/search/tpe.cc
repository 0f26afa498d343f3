// The tree-structured Parzen estimator of Bergstra et al.: draw candidates near the best trials, and take the one that
// is most like those and least like the rest.
//
// Early rungs favour settings that start fast, and a search that trusts them crowds out those that end well. So how
// closely it follows its model grows with the trials that have had the whole budget. While those are few, its kernels
// are wide, it recombines the best trials' values freely, and it chooses among few candidates.
#include <algorithm>

#include "base/random.h"
#include "tuner/search/parzen.h"
#include "tuner/search/search.h"
#include "tuner/search/standing.h"

namespace halyard {
namespace {

constexpr double kGoodShare = 0.1;
constexpr int kMostGood = 25;
constexpr int kMostCandidates = 24;
// Of the others, so that a suggestion's time does not grow with the study.
constexpr size_t kMostBad = 1000;

double KernelWidth(int complete_trials) { return 0.25 / std::pow(std::max(1.0, complete_trials / 5.0), 0.4); }

class TpeSearch : public Search {
 public:
  TpeSearch(const Space& space, int64_t seed, int random_trials)
      : space_(space),
        key_(RandomBits(RandomKey(seed, RandomUse::kSearch), -1)),
        random_trials_(random_trials),
        random_(NewRandomSearch(space, seed)) {}

  std::optional<Setting> Suggest(const History& history) override {
    // A running trial counts as bad until it has a result, which keeps trials that start together apart.
    const std::vector<double> standings = Standings(history.trials, history.factor);
    std::vector<std::pair<double, const Setting*>> ranked;
    ranked.reserve(history.earlier.size() + history.trials.size());
    for (size_t i = 0; i < history.earlier.size(); ++i)
      ranked.emplace_back((i + 0.5) / history.earlier.size(), &history.earlier[i]);
    for (const Trial& trial : history.trials) ranked.emplace_back(standings[trial.id], &trial.setting);
    const int known = std::ranges::count_if(ranked, [](const auto& entry) { return entry.first < 1; });
    if (known < random_trials_) return random_->Suggest(history);
    std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });

    const int good_count = std::min<int>(std::ceil(kGoodShare * known), kMostGood);
    std::vector<const Setting*> good;
    std::vector<double> weights;
    for (int place = 0; place < good_count; ++place) {
      good.push_back(ranked[place].second);
      weights.push_back(good_count - place);
    }
    std::vector<const Setting*> bad;
    // Thinned evenly, from the end, where the running ones are.
    const int stride = std::max<int>(1, (ranked.size() - good_count) / kMostBad);
    for (int place = ranked.size() - 1; place >= good_count; place -= stride) bad.push_back(ranked[place].second);

    const int complete = std::ranges::count_if(history.trials, [&](const Trial& trial) {
      return !trial.error && Covers(trial.reached(), history.whole_budget);
    });
    const Parzen like_good(space_, good, weights, KernelWidth(complete));
    const Parzen like_bad(space_, bad, std::vector<double>(bad.size(), 1), KernelWidth(complete));
    std::optional<std::pair<double, Setting>> best;
    const int candidates = std::clamp(complete, 1, kMostCandidates);
    for (int candidate = 0; candidate < (best ? candidates : kMostCandidates); ++candidate) {
      Setting setting = like_good.Sample(RandomBits(RandomBits(key_, history.trials.size()), candidate),
                                         1 - static_cast<double>(complete) / known);
      if (history.was_tried(setting)) continue;
      const double merit = like_good.LogDensity(setting) - like_bad.LogDensity(setting);
      if (!best || merit > best->first) best = {merit, std::move(setting)};
    }
    return best ? std::move(best->second) : random_->Suggest(history);
  }

 private:
  const Space& space_;
  const uint64_t key_;
  const int random_trials_;
  const std::unique_ptr<Search> random_;
};

}  // namespace

std::unique_ptr<Search> NewTpeSearch(const Space& space, int64_t seed, int random_trials) {
  return std::make_unique<TpeSearch>(space, seed, random_trials);
}

}  // namespace halyard
