#pragma once

#include "base/status.h"
#include "data/permutation.h"
#include "proto/source.pb.h"

namespace halyard {

// Which examples of the training source data.validation_split holds out. Without it, none.
class Split {
 public:
  static absl::StatusOr<Split> Of(const proto::Data& data, int64_t examples);

  bool IsHeldOut(int64_t example) const { return (is_random_ ? permutation_(example) : example) >= first_held_out_; }

 private:
  Split(const proto::ValidationSplit& spec, int64_t examples, int64_t held_out);

  bool is_random_;
  int64_t first_held_out_;
  Permutation permutation_;
};

}  // namespace halyard
