#include "base/json_lines.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

namespace halyard {

absl::StatusOr<JsonLines> JsonLines::Open(const Path& path, const std::function<bool(const Json&)>& keep) {
  ASSIGN_OR_RETURN(Descriptor file, OpenFile(path, O_WRONLY | O_CREAT | O_APPEND));
  std::ifstream lines(path);
  int64_t kept_bytes = 0;
  int number = 0;
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const absl::StatusOr<Json> record = ParseJson(line);
    ++number;
    if (!record.ok() || !record->is_object()) return Failure(path.string(), " is damaged at line ", number);
    if (!keep(*record)) break;
    kept_bytes += line.size() + 1;
  }
  if (ftruncate(file.get(), kept_bytes) != 0) return SystemFailure("cannot write " + path.string());
  return JsonLines(path, std::move(file));
}

absl::Status JsonLines::Append(const Json& record, Durability durability) {
  RETURN_IF_ERROR(WriteAll(file_, JsonText(record) + "\n", path_));
  return durability == Durability::kPowerLoss ? SyncPath(path_) : absl::OkStatus();
}

}  // namespace halyard
