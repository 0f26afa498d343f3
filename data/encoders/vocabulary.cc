#include "data/encoders/vocabulary.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/hash.h"
#include "base/text.h"
#include "data/unicode.h"

namespace halyard {
namespace {

// Of the values that are counted, before the rare ones are dropped.
constexpr int64_t kMaxDistinctValues = 4 << 20;
constexpr int64_t kMaxDistinctBytes = 256 << 20;

bool AllDigits(absl::string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), absl::ascii_isdigit);
}

}  // namespace

absl::StatusOr<int32_t> Vocabulary::IdOf(absl::string_view value) {
  if (hash_buckets_ > 0) return StableHash(value) % hash_buckets_;
  if (const int32_t id = Find(value); id != 0 || restored_) return id;
  bytes_ += value.size();
  if (ids_.size() == kMaxDistinctValues || bytes_ > kMaxDistinctBytes) {
    return BadInput("it has more than ", Grouped(kMaxDistinctValues), " different values, or more than ",
                    ByteSize(kMaxDistinctBytes), " of them; give its input hash_buckets");
  }
  counts_.push_back(0);
  return ids_[value] = counts_.size() - 1;
}

Vocabulary::Values Vocabulary::Learn(int64_t most, int64_t min_count) const {
  std::vector<std::pair<int64_t, absl::string_view>> ranked;
  for (const auto& [value, draft] : ids_) {
    if (counts_[draft] >= min_count) ranked.emplace_back(-counts_[draft], value);
  }
  const auto kept_end = ranked.begin() + std::min(most, std::ssize(ranked));
  std::partial_sort(ranked.begin(), kept_end, ranked.end());
  Values values;
  for (auto entry = ranked.begin(); entry != kept_end; ++entry) values.Add(std::string(entry->second));
  return values;
}

absl::Status Vocabulary::Restore(const Values& values) {
  const auto drafts = std::exchange(ids_, {});
  for (const std::string& value : values) {
    if (!ids_.emplace(value, ids_.size() + 1).second) return BadInput(Quoted(value), " is in its vocabulary twice");
  }
  revised_.assign(std::exchange(counts_, {}).size(), 0);
  for (const auto& [value, draft] : drafts) revised_[draft] = Find(value);
  restored_ = true;
  return absl::OkStatus();
}

absl::StatusOr<std::string> CategorySpelling(absl::string_view text, NumberStyle style) {
  if (!IsUtf8(text)) return BadRecord(Quoted(text), " is not UTF-8 text");
  std::string spelling = Normalized(text);
  const size_t mark = spelling.find_first_not_of("-0123456789");
  if (mark == std::string::npos || (spelling[mark] != '.' && (spelling[mark] != ',' || style.decimal != ','))) {
    return spelling;
  }
  const absl::string_view whole = absl::StripPrefix(absl::string_view(spelling).substr(0, mark), "-");
  const absl::string_view fraction = absl::string_view(spelling).substr(mark + 1);
  if (!AllDigits(whole) || !AllDigits(fraction)) return spelling;
  // 1.000 may be a thousand.
  if (fraction == "0" || fraction == "00") return spelling.substr(0, mark);
  spelling[mark] = '.';
  return spelling;
}

}  // namespace halyard
