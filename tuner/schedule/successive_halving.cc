#include <algorithm>
#include <numeric>

#include "tuner/schedule/schedule.h"

namespace halyard {
namespace {

class SuccessiveHalving : public Schedule {
 public:
  SuccessiveHalving(double first, double last, int factor) : factor_(factor) {
    // The margin keeps 0.3 x 3 from being a rung just short of 0.9.
    for (double scale = 1; first * scale < last * (1 - 1e-9); scale *= factor) rungs_.push_back(first * scale);
    rungs_.push_back(last);
  }

  const std::vector<double>& rungs() const override { return rungs_; }

  double PlannedBudget(size_t trials) const override {
    double total = 0;
    for (size_t rung = 0; rung < rungs_.size(); ++rung, trials = Survivors(trials)) {
      total += trials * (rungs_[rung] - (rung == 0 ? 0 : rungs_[rung - 1]));
    }
    return total;
  }

  std::optional<int> Promote(const std::vector<Trial>& trials, bool more_to_come) override {
    if (more_to_come) return std::nullopt;
    if (rung_ == 0) {
      entrants_.resize(trials.size());
      std::iota(entrants_.begin(), entrants_.end(), 0);
      started_ = entrants_.size();
    }
    if (started_ == entrants_.size()) {
      const auto running = [&](int id) { return trials[id].running; };
      if (rung_ + 1 == rungs_.size() || std::ranges::any_of(entrants_, running)) return std::nullopt;
      OpenNextRung(trials);
    }
    return started_ < entrants_.size() ? std::optional(entrants_[started_++]) : std::nullopt;
  }

 private:
  size_t Survivors(size_t entrants) const { return std::max<size_t>(entrants > 0, entrants / factor_); }

  void OpenNextRung(const std::vector<Trial>& trials) {
    std::ranges::sort(entrants_, [&](int a, int b) { return RanksBefore(trials[a], trials[b]); });
    entrants_.resize(Survivors(entrants_.size()));
    std::erase_if(entrants_, [&](int id) { return trials[id].error.has_value(); });
    started_ = 0;
    ++rung_;
  }

  int factor_;
  std::vector<double> rungs_;
  size_t rung_ = 0;
  // The current rung's trials, and how many of them have been handed out.
  std::vector<int> entrants_;
  size_t started_ = 0;
};

}  // namespace

std::unique_ptr<Schedule> NewSuccessiveHalving(double first, double last, int factor) {
  return std::make_unique<SuccessiveHalving>(first, last, factor);
}

}  // namespace halyard
