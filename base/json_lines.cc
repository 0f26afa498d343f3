#include "base/json_lines.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>

namespace halyard {

namespace {

// Returns the bytes up to the first record that is turned down.
absl::StatusOr<int64_t> Scan(const Path& path, const std::function<absl::StatusOr<bool>(const Json&)>& keep) {
  std::ifstream lines(path);
  if (!lines && Exists(path)) return SystemFailure("cannot read " + path.string());
  int64_t kept_bytes = 0;
  int number = 0;
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const absl::StatusOr<Json> record = ParseJson(line);
    ++number;
    if (!record.ok() || !record->is_object()) return Failure(path.string(), " is damaged at line ", number);
    const absl::StatusOr<bool> kept = keep(*record);
    if (!kept.ok()) return In(absl::StrCat(path.string(), ", line ", number), kept.status());
    if (!*kept) break;
    kept_bytes += line.size() + 1;
  }
  return kept_bytes;
}

}  // namespace

absl::Status JsonLines::Read(const Path& path, const std::function<absl::Status(const Json&)>& visit) {
  const auto keep = [&](const Json& record) -> absl::StatusOr<bool> {
    RETURN_IF_ERROR(visit(record));
    return true;
  };
  return Scan(path, keep).status();
}

absl::StatusOr<JsonLines> JsonLines::Open(const Path& path, const std::function<bool(const Json&)>& keep) {
  ASSIGN_OR_RETURN(Descriptor file, OpenFile(path, O_WRONLY | O_CREAT | O_APPEND));
  ASSIGN_OR_RETURN(const int64_t kept_bytes, Scan(path, keep));
  if (ftruncate(file.get(), kept_bytes) != 0) return SystemFailure("cannot write " + path.string());
  return JsonLines(path, std::move(file));
}

absl::Status JsonLines::Append(const Json& record, Durability durability) {
  RETURN_IF_ERROR(WriteAll(file_, JsonText(record) + "\n", path_));
  return durability == Durability::kPowerLoss ? SyncPath(path_) : absl::OkStatus();
}

}  // namespace halyard
