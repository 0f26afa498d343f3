#include "data/input_file.h"

#include <zlib.h>

#include "absl/strings/strip.h"

namespace halyard {

InputFile::InputFile(Path path, gzFile_s* file) : path_(std::move(path)), file_(file, gzclose) {}

absl::StatusOr<InputFile> InputFile::Open(const Path& path) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) return AsBadInput(SystemFailure("cannot open " + path.string()));
  gzbuffer(file, 1 << 18);
  return InputFile(path, file);
}

absl::StatusOr<int64_t> InputFile::Read(void* out, int64_t bytes) {
  const int64_t count = gzfread(out, 1, bytes, file_.get());
  int error = Z_OK;
  const absl::string_view cause = absl::StripPrefix(gzerror(file_.get(), &error), path_.string() + ": ");
  if (error == Z_OK) return count;
  if (error == Z_BUF_ERROR) return BadInput(path_.string(), " is truncated: its gzip stream ends early");
  return BadInput("cannot read ", path_.string(), ": ", cause);
}

}  // namespace halyard
