#pragma once

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/files.h"

struct XXH3_state_s;

namespace halyard {

// The bytes that the spools of one job may still take.
struct MemoryBudget {
  int64_t left = 0;
};

// A growing file with no name, so that it ends with the last process that holds it. It is shared memory until the
// budget runs out, and then moves to $TMPDIR, or /var/tmp.
class Spool {
 public:
  // Gets the content in order. It may change the piece, which is aligned for floats.
  using Visitor = absl::FunctionRef<absl::Status(char* piece, int64_t bytes)>;

  // `budget` outlives it.
  static absl::StatusOr<Spool> Create(MemoryBudget& budget);

  absl::Status Append(absl::string_view bytes) {
    if (buffered_ + bytes.size() > buffer_.size()) return FlushAndAppend(bytes);
    buffered_ += bytes.copy(buffer_.data() + buffered_, bytes.size());
    return absl::OkStatus();
  }

  int64_t size() const { return written_ + buffered_; }

  // Each piece is a whole number of `unit` bytes.
  absl::Status Scan(int64_t unit, Visitor visit) { return Read(unit, /*discard=*/false, visit); }
  // The same, and gives back the memory or disk space as it goes.
  absl::Status Drain(int64_t unit, Visitor visit) && { return Read(unit, /*discard=*/true, visit); }

  struct Finished {
    Descriptor file;
    // XXH3 of the content.
    uint64_t hash;
  };
  absl::StatusOr<Finished> Finish() &&;

  // Of a finished spool.
  static bool IsInMemory(const Descriptor& file);

 private:
  Spool(MemoryBudget& budget, Descriptor file);

  absl::Status FlushAndAppend(absl::string_view bytes);
  absl::Status Flush();
  absl::Status Write(absl::string_view bytes);
  absl::Status MoveToDisk();
  absl::Status Read(int64_t unit, bool discard, Visitor visit);
  absl::Status ReadWritten(int64_t unit, bool discard, Visitor visit);

  MemoryBudget* budget_;
  Descriptor file_;
  bool in_memory_ = true;
  int64_t written_ = 0;
  std::vector<char> buffer_;
  int64_t buffered_ = 0;
  std::shared_ptr<XXH3_state_s> hash_;
};

// Fills `out` from this offset of a file that Halyard wrote.
absl::Status ReadAt(const Descriptor& file, int64_t offset, char* out, int64_t bytes);

}  // namespace halyard
