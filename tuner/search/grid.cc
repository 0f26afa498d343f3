#include "tuner/search/search.h"

namespace halyard {
namespace {

class GridSearch : public Search {
 public:
  GridSearch(const Space& space, int points) : space_(space), points_(points) {}

  std::optional<Setting> Suggest(const History& history) override {
    while (std::optional<Setting> setting = space_.NextOnGrid(points_, cursor_)) {
      if (!history.was_tried(*setting)) return setting;
    }
    return std::nullopt;
  }

 private:
  const Space& space_;
  const int points_;
  std::vector<int64_t> cursor_;
};

}  // namespace

std::unique_ptr<Search> NewGridSearch(const Space& space, int points) {
  return std::make_unique<GridSearch>(space, points);
}

}  // namespace halyard
