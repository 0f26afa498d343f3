#include "data/split.h"

#include <cmath>

#include "base/text.h"

namespace halyard {

absl::StatusOr<Split> Split::Of(const proto::Data& data, int64_t examples) {
  const int64_t held_out = std::llround(data.validation_split().fraction() * examples);
  if (data.has_validation_split() && (held_out == 0 || held_out == examples)) {
    return BadInput("data.validation_split: ", data.validation_split().fraction(), " of ", Count(examples, "example"),
                    " leaves none to ", held_out == 0 ? "validate" : "train", " on");
  }
  return Split(data.validation_split(), examples, held_out);
}

Split::Split(const proto::ValidationSplit& spec, int64_t examples, int64_t held_out)
    : is_random_(held_out > 0 && spec.rows() == proto::ValidationSplit::random),
      first_held_out_(examples - held_out),
      permutation_(RandomBits(spec.seed(), examples), examples) {}

}  // namespace halyard
