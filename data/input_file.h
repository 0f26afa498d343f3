#pragma once

#include <memory>
#include <vector>

#include "base/files.h"

namespace halyard {

enum class Compression { kNone, kGzip, kZlib };

// Tells gzip from plain by a file's first bytes.
Compression GzipOrNone(absl::string_view start);

// A user's file, read from front to back through a buffer. Errors name it and count as bad input.
class InputFile {
 public:
  // Where the bytes come from. Read returns 0 only at the end.
  class Origin {
   public:
    virtual ~Origin() = default;
    virtual absl::StatusOr<int64_t> Read(char* out, int64_t room) = 0;
  };

  // Refuses pipes and devices: they may block for ever, and cannot be read again by a worker or a resumed run.
  static absl::StatusOr<InputFile> Open(const Path& path, Compression (*detect)(absl::string_view) = GzipOrNone);

  // The rest of `file`, converted to UTF-8 from an encoding that iconv knows.
  static absl::StatusOr<InputFile> Transcode(InputFile file, const std::string& encoding);

  InputFile(std::string name, std::unique_ptr<Origin> origin) : name_(std::move(name)), origin_(std::move(origin)) {}

  // What comes next: at least `bytes`, unless the file ends first. It lasts until the next Peek. The buffer grows
  // only as bytes arrive, so a length that a damaged file claims costs nothing.
  absl::StatusOr<absl::string_view> Peek(int64_t bytes) {
    if (end_ - begin_ < bytes) RETURN_IF_ERROR(Fill(bytes));
    return absl::string_view(buffer_.data() + begin_, end_ - begin_);
  }

  // At most what Peek returned.
  void Skip(int64_t bytes) {
    begin_ += bytes;
    offset_ += bytes;
  }

  // Of what comes next, after decompression.
  int64_t offset() const { return offset_; }
  const std::string& name() const { return name_; }

 private:
  absl::Status Fill(int64_t bytes);

  std::string name_;
  std::unique_ptr<Origin> origin_;
  std::vector<char> buffer_;
  int64_t begin_ = 0;
  int64_t end_ = 0;
  int64_t offset_ = 0;
  bool ended_ = false;
};

// "a zip archive" and so on, if these first bytes are those of a format that users give by mistake; otherwise empty.
absl::string_view ForeignFormatOf(absl::string_view start);

}  // namespace halyard
