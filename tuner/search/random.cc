#include <set>

#include "base/random.h"
#include "tuner/search/search.h"

namespace halyard {
namespace {

class RandomSearch : public Search {
 public:
  RandomSearch(Space space, int64_t seed) : space_(std::move(space)), key_(RandomKey(seed, RandomUse::kSearch)) {}

  std::optional<Json> Suggest(const std::vector<Trial>&) override {
    std::vector<double> point(space_.paths().size());
    // The bound ends a range so narrow that it holds few doubles. A true last setting is missed with odds of e^-50.
    const size_t patience = 50 * (tried_.size() + 1);
    for (size_t draw = 0; draw < patience && tried_.size() < space_.size(); ++draw) {
      for (double& unit : point) unit = RandomUnit(key_, numbers_drawn_++);
      Json setting = space_.At(point);
      if (tried_.insert(JsonText(setting)).second) return setting;
    }
    return std::nullopt;
  }

 private:
  Space space_;
  uint64_t key_;
  uint64_t numbers_drawn_ = 0;
  std::set<std::string> tried_;
};

}  // namespace

std::unique_ptr<Search> NewRandomSearch(Space space, int64_t seed) {
  return std::make_unique<RandomSearch>(std::move(space), seed);
}

}  // namespace halyard
