#pragma once

#include "data/record.h"
#include "tensor/key.h"

namespace halyard {

// The key of an id as a file spells it. Spellings of one category, as vocabulary.h has them, give one key. A BadRecord
// if it looks like a long number that a spreadsheet has rounded.
absl::StatusOr<Key> KeyOfSpelling(int column, absl::string_view text, NumberStyle style = {});

}  // namespace halyard
