#pragma once

#include <memory>

#include "base/files.h"

struct gzFile_s;

namespace halyard {

// A user's file, plain or gzip whatever its name. Errors name it and count as bad input.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const Path& path);

  // Returns the bytes read, which are fewer than asked for only at the end.
  absl::StatusOr<int64_t> Read(void* out, int64_t bytes);

  const Path& path() const { return path_; }

 private:
  InputFile(Path path, gzFile_s* file);

  Path path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

}  // namespace halyard
