#pragma once

#include <functional>

#include "base/files.h"
#include "base/json.h"

namespace halyard {

// A log with one JSON object on each line.
class JsonLines {
 public:
  // Creates the file or shows `keep` each record in turn. The log is cut at the first that it turns down, and at a
  // last line that a crash left unfinished. Damage anywhere else is an error.
  static absl::StatusOr<JsonLines> Open(const Path& path, const std::function<bool(const Json&)>& keep);

  // Shows `visit` each finished line, and changes nothing. A file that does not exist has none.
  static absl::Status Read(const Path& path, const std::function<absl::Status(const Json&)>& visit);

  absl::Status Append(const Json& record, Durability durability);

 private:
  JsonLines(Path path, Descriptor file) : path_(std::move(path)), file_(std::move(file)) {}

  Path path_;
  Descriptor file_;
};

}  // namespace halyard
