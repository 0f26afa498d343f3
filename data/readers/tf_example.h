// Reads a serialized tf.train.Example in place. Protobuf's own parser would copy every feature into a map, used or not.
#pragma once

#include <utility>
#include <vector>

#include "data/record.h"

namespace halyard {

struct TfFeature {
  absl::string_view name;
  // A serialized tf.train.Feature.
  absl::string_view value;
};

// Replaces `features` with the example's, in order. False if it is malformed.
bool ListTfFeatures(absl::string_view example, std::vector<TfFeature>& features);

// Numbers that cannot be used where they lie go in `room`. False if it is malformed.
bool DecodeTfFeature(absl::string_view value, std::vector<char>& room, Field& field);

}  // namespace halyard
