#pragma once

#include "absl/strings/string_view.h"

namespace halyard {

// The body of each reader's fuzzer. It loads `bytes` as the file FILE of `source`, with bad records allowed, and
// expects bad input or sound examples: every value finite and every id in range. `more` is the rest of the `data`
// section, each field with a comma before it. Returns whether there were examples.
bool LoadsSoundly(absl::string_view bytes, absl::string_view source, absl::string_view more = "");

// A numeric input of column "n", a categorical one of "c" and a text of "t", for a list of inputs.
inline constexpr char kInputsOfEachKind[] = R"(
    {"name": "n", "numeric": {"columns": ["n"], "standardize": true, "missing": "mean"}},
    {"name": "c", "categorical": {"columns": ["c"]}},
    {"name": "t", "text": {"column": "t", "length": 4}})";

}  // namespace halyard
