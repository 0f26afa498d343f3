#include "base/random.h"
#include "tuner/search/search.h"

namespace halyard {
namespace {

class RandomSearch : public Search {
 public:
  RandomSearch(const Space& space, int64_t seed)
      : space_(space), key_(RandomKey(seed, RandomUse::kSearch)), leftovers_(NewGridSearch(space, 2)) {}

  std::optional<Setting> Suggest(const History& history) override {
    constexpr int kDraws = 200;
    for (int draw = 0; draw < kDraws; ++draw) {
      const uint64_t key = RandomBits(RandomBits(key_, history.trials.size()), draw);
      std::optional<Setting> setting =
          space_.Build([&](int axis) { return space_.axes()[axis].ValueAt(RandomUnit(key, axis)); });
      if (!history.was_tried(*setting)) return setting;
    }
    return leftovers_->Suggest(history);
  }

 private:
  const Space& space_;
  const uint64_t key_;
  // Finds the last few settings of a finite space, which draws would miss.
  const std::unique_ptr<Search> leftovers_;
};

}  // namespace

std::unique_ptr<Search> NewRandomSearch(const Space& space, int64_t seed) {
  return std::make_unique<RandomSearch>(space, seed);
}

}  // namespace halyard
