#pragma once

#include <array>
#include <deque>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace halyard {

// Cuts rows of RFC 4180 text into cells. A line ends with LF, CRLF or CR, and cells lose the spaces around them.
class CsvSplitter {
 public:
  enum class Outcome {
    kRow,
    // More text is needed to tell.
    kUnfinished,
    kUnclosedQuote,
    kTextAfterQuote,
  };

  // A row with a wrong quote is its first line alone, so that a stray quote cannot swallow the rows below it.
  struct Row {
    Outcome outcome = Outcome::kUnfinished;
    int64_t bytes = 0;
    int64_t lines = 0;
  };

  CsvSplitter(char delimiter, bool quotes);

  // The first row of `text`. `is_all` says that no more text follows.
  Row Split(absl::string_view text, bool is_all);

  // Of the last kRow. They last as long as its text, until the next Split.
  const std::vector<absl::string_view>& cells() const { return cells_; }
  bool IsBlank() const;

 private:
  bool IsSpace(char c) const { return c == ' ' || (c == '\t' && delimiter_ != '\t'); }
  bool EndsCell(char c) const { return ends_cell_[static_cast<unsigned char>(c)]; }

  // `at` is after the opening quote, and moves to the end of the cell.
  Outcome TakeQuoted(const char*& at, const char* end, bool is_all, int64_t& lines);

  char delimiter_;
  bool quotes_;
  std::array<bool, 256> ends_cell_{};
  std::vector<absl::string_view> cells_;
  std::deque<std::string> rewritten_;
};

// The length of the first line with its ending, or -1 if more text is needed to tell.
int64_t FirstLineBytes(absl::string_view text, bool is_all);

}  // namespace halyard
