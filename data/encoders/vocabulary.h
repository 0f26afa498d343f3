#pragma once

#include <google/protobuf/repeated_ptr_field.h>

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "data/record.h"

namespace halyard {

// Numbers the values of one column. 0 is any value that it does not have, and the rest go by falling frequency.
class Vocabulary {
 public:
  using Values = google::protobuf::RepeatedPtrField<std::string>;

  // Unless `hash_buckets` is 0, it holds no values and hashes them into that many ids.
  explicit Vocabulary(int32_t hash_buckets) : hash_buckets_(hash_buckets) {}

  // Until it is restored, each new value gets a draft id. `value` is already in its one spelling.
  absl::StatusOr<int32_t> IdOf(absl::string_view value);

  // The id of a value that is known in this very spelling, or 0.
  int32_t Find(absl::string_view value) const {
    const auto found = ids_.find(value);
    return found == ids_.end() ? 0 : found->second;
  }

  void Observe(int32_t draft) { ++counts_[draft]; }

  // The values to keep, in the order of their ids.
  Values Learn(int64_t most, int64_t min_count) const;

  // Bad input if a value comes twice.
  absl::Status Restore(const Values& values);

  int32_t Revised(int32_t draft) const { return revised_[draft]; }

  int64_t id_count() const { return hash_buckets_ > 0 ? hash_buckets_ : ids_.size() + 1; }

 private:
  int32_t hash_buckets_;
  bool restored_ = false;
  absl::flat_hash_map<std::string, int32_t> ids_;
  int64_t bytes_ = 0;
  // By draft id.
  std::vector<int64_t> counts_ = {0};
  std::vector<int32_t> revised_;
};

// One spelling for all that mean the same category: text is Normalized, 3.0 is 3, and with decimal commas 1,5 is 1.5.
// A BadRecord if it is not UTF-8.
absl::StatusOr<std::string> CategorySpelling(absl::string_view text, NumberStyle style);

}  // namespace halyard
