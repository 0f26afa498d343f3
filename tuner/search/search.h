#pragma once

#include <memory>

#include "tuner/space.h"
#include "tuner/trial.h"

namespace halyard {

// Decides what a new trial tries.
class Search {
 public:
  virtual ~Search() = default;

  // A setting that no trial has, or nothing if the space is used up.
  virtual std::optional<Json> Suggest(const std::vector<Trial>& trials) = 0;
};

// Its suggestions follow from the seed alone.
std::unique_ptr<Search> NewRandomSearch(Space space, int64_t seed);

}  // namespace halyard
