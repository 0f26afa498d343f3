#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace halyard {

// The words as exec takes them, ending in null. They must outlive the result.
inline std::vector<char*> CStrings(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace halyard
