#pragma once

#include "base/json.h"

namespace halyard {

// A reader's place in a JSON Lines file that another thread appends to, and may cut short. Copy it to read on trial.
class LogTail {
 public:
  struct Record {
    // From 1.
    int64_t line;
    Json json;
  };

  explicit LogTail(Path file) : file_(std::move(file)) {}

  // The next finished lines, or none. If the last that it gave is gone, it starts again from the first. A damaged one
  // is null.
  std::vector<Record> Next(size_t most);

 private:
  Path file_;
  int64_t lines_ = 0;
  // Where the last line begins, and its text.
  int64_t offset_ = 0;
  std::string last_;
};

}  // namespace halyard
