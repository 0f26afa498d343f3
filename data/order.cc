#include "data/order.h"

#include <numeric>

#include "data/permutation.h"

namespace halyard {
namespace {

// Enough that a batch from data sorted by class is still well mixed; few enough that a disk reads each at full speed.
constexpr int64_t kPagesInAWindow = 2048;

// What an epoch's key is used for, apart from the counters that a Permutation takes of it.
enum Use : uint64_t { kPageOrder = 16, kRotation, kWindows, kAugmentation };

}  // namespace

// One epoch's order of pages. The rows that fill no whole page come last, so all rows are first rotated by a random
// amount, lest it be the same ones in every epoch.
class ExampleOrder::Pages {
 public:
  Pages(const ExampleOrder& order, uint64_t key)
      : examples_(order.examples_),
        page_rows_(order.page_rows_),
        whole_pages_(examples_ / page_rows_),
        permutation_(RandomBits(key, kPageOrder), whole_pages_),
        rotation_(RandomBits(key, kRotation) % examples_) {}

  int64_t RowAt(int64_t place) const {
    const int64_t page = place / page_rows_;
    const int64_t row =
        rotation_ + (page < whole_pages_ ? permutation_(page) * page_rows_ + place % page_rows_ : place);
    return row < examples_ ? row : row - examples_;
  }

 private:
  int64_t examples_;
  int64_t page_rows_;
  int64_t whole_pages_;
  Permutation permutation_;
  int64_t rotation_;
};

ExampleOrder::ExampleOrder(int64_t examples, int64_t example_bytes, Options options)
    : examples_(examples), options_(options) {
  // Windows are of even size, since the batches of a short last one would be poorly mixed.
  const int64_t windows = DivideUp(examples, std::max<int64_t>(options.window_bytes / example_bytes, 1));
  const int64_t rows = DivideUp(examples, windows);
  page_rows_ = DivideUp(rows, kPagesInAWindow);
  window_rows_ = RoundUp(rows, page_rows_);
}

void ExampleOrder::Rows(const Stretch& stretch, uint32_t* rows) const {
  if (!options_.shuffle) return std::iota(rows, rows + stretch.count, stretch.first);
  const uint64_t key = EpochKey(stretch.epoch);
  if (windows() == 1) return Permutation(key, examples_).Fill(stretch.first, stretch.count, rows);
  const Pages pages(*this, key);
  const Range wanted = {stretch.first, stretch.first + stretch.count};
  for (int64_t place = wanted.begin; place < wanted.end;) {
    const Range window = PlacesOf(WindowAt(place));
    const int64_t count = window.Overlap(wanted).size();
    Permutation(RandomBits(RandomBits(key, kWindows), WindowAt(place)), window.size())
        .Fill(place - window.begin, count, rows);
    for (int64_t i = 0; i < count; ++i) rows[i] = pages.RowAt(window.begin + rows[i]);
    rows += count;
    place += count;
  }
}

std::vector<Range> ExampleOrder::RowsOfWindow(int64_t epoch, int64_t window) const {
  if (!options_.shuffle || windows() == 1) return {PlacesOf(window)};
  const Pages pages(*this, EpochKey(epoch));
  std::vector<Range> runs;
  for (const Range page : PlacesOf(window).Pieces(page_rows_)) {
    const int64_t begin = pages.RowAt(page.begin);
    const int64_t end = begin + page.size();
    runs.push_back({begin, std::min(end, examples_)});
    if (end > examples_) runs.push_back({0, end - examples_});
  }
  std::ranges::sort(runs, {}, &Range::begin);
  return runs;
}

uint64_t ExampleOrder::AugmentationKey(int64_t epoch) const { return RandomBits(EpochKey(epoch), kAugmentation); }

uint64_t ExampleOrder::EpochKey(int64_t epoch) const {
  return RandomBits(RandomKey(options_.seed, RandomUse::kOrder), epoch);
}

Range ExampleOrder::PlacesOf(int64_t window) const {
  return {window * window_rows_, std::min((window + 1) * window_rows_, examples_)};
}

}  // namespace halyard
