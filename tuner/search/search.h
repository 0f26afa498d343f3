#pragma once

#include <memory>
#include <span>

#include "absl/functional/function_ref.h"
#include "tuner/trial.h"

namespace halyard {

// What a search may learn from.
struct History {
  std::span<const Trial> trials;
  // Those of an earlier study, best first. Their costs are on another scale.
  std::span<const Setting> earlier;
  // The share of a rung's trials that go on is one over this.
  int factor;
  double whole_budget;
  absl::FunctionRef<bool(const Setting&)> was_tried;
};

// Decides what a new trial tries. The space outlives it.
class Search {
 public:
  virtual ~Search() = default;

  // A setting that has not been tried, or nothing if the space is used up.
  virtual std::optional<Setting> Suggest(const History& history) = 0;
};

// Its suggestion follows from the seed and the earlier trials' settings alone.
std::unique_ptr<Search> NewRandomSearch(const Space& space, int64_t seed);

std::unique_ptr<Search> NewGridSearch(const Space& space, int points);

std::unique_ptr<Search> NewTpeSearch(const Space& space, int64_t seed, int random_trials);

}  // namespace halyard
