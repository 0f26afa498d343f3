#include "data/readers/csv_splitter.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

namespace halyard {

int64_t FirstLineBytes(absl::string_view text, bool is_all) {
  size_t at = 0;
  while (at < text.size() && text[at] != '\n' && text[at] != '\r') ++at;
  if (at < text.size() && text[at] == '\n') return at + 1;
  if (at + 1 < text.size()) return at + 1 + (text[at + 1] == '\n');
  return is_all ? static_cast<int64_t>(text.size()) : -1;
}

CsvSplitter::CsvSplitter(char delimiter, bool quotes) : delimiter_(delimiter), quotes_(quotes) {
  for (const char c : {delimiter, '\n', '\r'}) ends_cell_[static_cast<unsigned char>(c)] = true;
}

CsvSplitter::Row CsvSplitter::Split(absl::string_view text, bool is_all) {
  cells_.clear();
  if (!rewritten_.empty()) rewritten_.clear();
  const char* at = text.begin();
  const char* const end = text.end();
  Row row = {.outcome = Outcome::kRow, .lines = 1};
  for (;; ++at) {
    while (at < end && IsSpace(*at)) ++at;
    if (quotes_ && at < end && *at == '"') {
      row.outcome = TakeQuoted(++at, end, is_all, row.lines);
      if (row.outcome == Outcome::kUnfinished) return {};
      if (row.outcome != Outcome::kRow) {
        at = text.begin();
        row.lines = 1;
        break;
      }
    } else {
      const char* const start = at;
      while (at < end && !EndsCell(*at)) ++at;
      const char* stop = at;
      while (stop > start && IsSpace(stop[-1])) --stop;
      cells_.emplace_back(start, stop - start);
    }
    if (at == end || *at != delimiter_) break;
  }
  const int64_t rest = FirstLineBytes({at, static_cast<size_t>(end - at)}, is_all);
  if (rest < 0) return {};
  row.bytes = at - text.begin() + rest;
  return row;
}

CsvSplitter::Outcome CsvSplitter::TakeQuoted(const char*& at, const char* end, bool is_all, int64_t& lines) {
  const char* const start = at;
  bool has_quotes = false;
  for (;; at += 2) {
    at = static_cast<const char*>(std::memchr(at, '"', end - at));
    if (at == nullptr) return is_all ? Outcome::kUnclosedQuote : Outcome::kUnfinished;
    if (at + 1 == end || at[1] != '"') break;
    has_quotes = true;
  }
  const bool has_returns = std::memchr(start, '\r', at - start) != nullptr;
  if (has_returns || std::memchr(start, '\n', at - start) != nullptr) {
    for (const char* c = start; c < at; ++c) lines += *c == '\n' || (*c == '\r' && c[1] != '\n');
  }
  absl::string_view cell = absl::StripAsciiWhitespace({start, static_cast<size_t>(at - start)});
  if (has_quotes || has_returns)
    cell = rewritten_.emplace_back(absl::StrReplaceAll(cell, {{"\"\"", "\""}, {"\r\n", "\n"}, {"\r", "\n"}}));
  cells_.push_back(cell);
  ++at;
  while (at < end && IsSpace(*at) && *at != delimiter_) ++at;
  return at == end || EndsCell(*at) ? Outcome::kRow : Outcome::kTextAfterQuote;
}

bool CsvSplitter::IsBlank() const {
  // Ctrl-Z ends the files of some old Windows programs.
  return std::ranges::all_of(cells_, [](absl::string_view cell) { return cell.empty() || cell == "\x1a"; });
}

}  // namespace halyard
