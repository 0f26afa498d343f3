#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace halyard {

// For a message: the first `most` items, and then "and 3 more".
inline std::string Listing(std::vector<std::string> items, size_t most, absl::string_view separator) {
  if (items.size() > most) {
    items[most] = absl::StrCat("and ", items.size() - most, " more");
    items.resize(most + 1);
  }
  return absl::StrJoin(items, separator);
}

}  // namespace halyard
