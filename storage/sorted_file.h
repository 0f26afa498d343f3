// RocksDB's table files, on their own: written once in the order of their keys, and checked as they are read.
#pragma once

#include <memory>
#include <optional>

#include "base/files.h"
#include "proto/state.pb.h"

namespace halyard {

class SortedFileWriter {
 public:
  explicit SortedFileWriter(Path path);
  ~SortedFileWriter();

  absl::Status Put(absl::string_view key, absl::string_view value);

  // Syncs the file, and gives its name, size and checksum. There must have been a Put.
  absl::StatusOr<proto::Manifest::File> Finish();

 private:
  struct State;

  const Path path_;
  std::unique_ptr<State> state_;
};

// It stays readable if the file is deleted.
class SortedFile {
 public:
  // It must not outlive its file. A key and a value last until the next move.
  class Cursor {
   public:
    virtual ~Cursor() = default;
    // To the first key from this one on. These two are false past the end.
    virtual absl::StatusOr<bool> Seek(absl::string_view key) = 0;
    virtual absl::StatusOr<bool> Next() = 0;
    virtual absl::string_view key() const = 0;
    virtual absl::string_view value() const = 0;
  };

  static absl::StatusOr<std::unique_ptr<SortedFile>> Open(const Path& path);
  ~SortedFile();

  const Path& path() const { return path_; }

  // Checks every byte.
  absl::Status Verify(const proto::Manifest::File& expected) const;

  // One that `seeks` often keeps what it has read in a small cache.
  std::unique_ptr<Cursor> NewCursor(bool seeks = false) const;

 private:
  struct State;
  explicit SortedFile(Path path);

  const Path path_;
  Descriptor file_;
  std::unique_ptr<State> state_;
};

}  // namespace halyard
