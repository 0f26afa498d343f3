#include "chief/report/result_file.h"

#include <fstream>

namespace halyard {

Json ReadResultHead(const Path& job_folder) {
  std::ifstream file(job_folder / "result.json");
  std::string text;
  for (std::string line; text.size() < kMaxJsonFileBytes && std::getline(file, line);) {
    absl::StrAppend(&text, "\n", line);
    if (!text.ends_with(kTrialsOpening)) continue;
    text += "]}";
    break;
  }
  Json result = ParseJson(text).value_or(Json());
  if (!result.is_object()) return {};
  result.erase("trials");
  return result;
}

}  // namespace halyard
