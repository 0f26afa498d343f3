#include "data/readers/csv_layout.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "data/readers/csv_splitter.h"
#include "data/unicode.h"

namespace halyard {
namespace {

// A comma comes last: where it fits as well as another, it is a decimal comma.
constexpr absl::string_view kDelimiters = "\t;|,";
constexpr size_t kRowsForLayout = 64;
constexpr size_t kRowsForDecimals = 500;
constexpr int64_t kSampleBytes = 256 << 10;
constexpr size_t kMaxColumns = 100'000;

struct SampleRow {
  Names cells;
  int64_t line = 0;
  // From the start of the sample, with this row.
  int64_t bytes_through = 0;
  int64_t lines_through = 0;

  std::vector<absl::string_view> views() const { return {cells.begin(), cells.end()}; }
};

struct Sample {
  absl::string_view text;
  bool is_all;
  int64_t lines_before;
  bool quotes;
  char usual_delimiter;

  // Leaves out blank and malformed rows.
  std::vector<SampleRow> Rows(char delimiter, size_t most) const {
    CsvSplitter splitter(delimiter, quotes);
    std::vector<SampleRow> rows;
    int64_t bytes = 0;
    int64_t lines = 0;
    while (bytes < text.size() && rows.size() < most && bytes < kSampleBytes) {
      const CsvSplitter::Row row = splitter.Split(text.substr(bytes), is_all);
      if (row.outcome == CsvSplitter::Outcome::kUnfinished) break;
      const int64_t line = lines_before + lines + 1;
      bytes += row.bytes;
      lines += row.lines;
      if (row.outcome != CsvSplitter::Outcome::kRow || splitter.IsBlank()) continue;
      const std::span cells = std::span(splitter.cells()).first(std::min(splitter.cells().size(), kMaxColumns + 1));
      rows.push_back({Names(cells.begin(), cells.end()), line, bytes, lines});
    }
    return rows;
  }
};

using NameSet = absl::flat_hash_set<std::string>;

NameSet Folded(const Names& names) {
  NameSet folded;
  for (const std::string& name : names) folded.insert(FoldedName(name));
  return folded;
}

size_t UsualCellCount(std::span<const SampleRow> rows) {
  std::map<size_t, int> frequency;
  for (const SampleRow& row : rows) ++frequency[row.cells.size()];
  const auto most = std::ranges::max_element(frequency, {}, [](const auto& entry) { return entry.second; });
  return most == frequency.end() ? 0 : most->first;
}

// NumPy starts a header with "# ".
Names HeaderNames(Names cells, const NameSet& needed) {
  if (cells[0].starts_with('#') && !needed.contains(FoldedName(cells[0])) && cells[0].size() > 1) {
    cells[0].erase(0, cells[0].find_first_not_of("# "));
  }
  while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
  return cells;
}

// One way to read the sample.
struct Reading {
  CsvLayout layout;
  std::vector<SampleRow> rows;
  size_t header_row = 0;
  size_t names_found = 0;
  size_t rows_that_fit = 0;

  std::span<const SampleRow> records() const { return std::span(rows).subspan(layout.has_header ? header_row + 1 : 0); }

  void CountRowsThatFit(size_t header_cells) {
    layout.most_cells = std::max({header_cells, layout.columns.size(), UsualCellCount(records())});
    rows_that_fit = std::ranges::count_if(records(), [&](const SampleRow& row) { return layout.Fits(row.views()); });
  }
};

// The header is the first row with the most of the needed names, or with none needed, the first of the usual width.
Reading WithHeader(char delimiter, std::vector<SampleRow> rows, const NameSet& needed) {
  Reading reading = {{.delimiter = delimiter, .has_header = true}, std::move(rows)};
  const size_t usual = UsualCellCount(reading.rows);
  while (reading.rows[reading.header_row].cells.size() != usual) ++reading.header_row;
  for (size_t i = 0; i < reading.rows.size() && reading.names_found < needed.size(); ++i) {
    const NameSet names = Folded(HeaderNames(reading.rows[i].cells, needed));
    const size_t found = std::ranges::count_if(names, [&](const std::string& name) { return needed.contains(name); });
    if (found > reading.names_found) std::tie(reading.header_row, reading.names_found) = std::pair(i, found);
  }
  const SampleRow& header = reading.rows[reading.header_row];
  reading.layout.columns = HeaderNames(header.cells, needed);
  reading.layout.bytes_before_rows = header.bytes_through;
  reading.layout.lines_before_rows = header.lines_through;
  reading.CountRowsThatFit(header.cells.size());
  return reading;
}

Reading WithoutHeader(char delimiter, std::vector<SampleRow> rows, Names columns) {
  Reading reading = {{.delimiter = delimiter, .columns = std::move(columns)}, std::move(rows)};
  reading.CountRowsThatFit(0);
  return reading;
}

void KeepBetter(const Sample& sample, std::optional<Reading>& best, Reading other) {
  const auto merit = [&](const Reading& reading) {
    const bool plain = reading.layout.columns.size() > 1 || reading.layout.delimiter == sample.usual_delimiter;
    return std::tuple(reading.names_found, reading.rows_that_fit, plain);
  };
  if (!best || merit(other) > merit(*best)) best = std::move(other);
}

absl::Status CheckOnlyATitleIsAbove(const Reading& reading) {
  const SampleRow& header = reading.rows[reading.header_row];
  for (const SampleRow& row : std::span(reading.rows).first(reading.header_row)) {
    const size_t filled = row.cells.size() - std::ranges::count(row.cells, "");
    if (filled < 2 || 2 * filled <= reading.layout.columns.size() || !reading.layout.Fits(row.views())) continue;
    return BadInput("line ", row.line, " looks like a record, but is above the header in line ", header.line,
                    "; move it, or if it is part of a title, set skip_lines to ", header.line - 1);
  }
  return absl::OkStatus();
}

absl::StatusOr<Reading> ChooseReading(const Sample& sample, absl::string_view delimiters, const ColumnHints& hints) {
  const NameSet needed = Folded(hints.needed.empty() ? hints.declared : hints.needed);
  const NameSet optional = Folded(hints.optional);
  Names without_optional = hints.declared;
  std::erase_if(without_optional, [&](const std::string& name) { return optional.contains(FoldedName(name)); });
  std::optional<Reading> named;
  std::optional<Reading> declared;
  for (const char delimiter : delimiters) {
    const std::vector<SampleRow> rows = sample.Rows(delimiter, kRowsForLayout);
    if (!rows.empty()) KeepBetter(sample, named, WithHeader(delimiter, rows, needed));
    if (hints.declared.empty()) continue;
    KeepBetter(sample, declared, WithoutHeader(delimiter, rows, hints.declared));
    if (!optional.empty() && !without_optional.empty()) {
      KeepBetter(sample, declared, WithoutHeader(delimiter, rows, without_optional));
    }
  }
  if (!named) {
    if (declared) return *std::move(declared);
    return BadInput("it has no header: its first lines are blank, too long or wrongly quoted");
  }
  const bool has_all = named->names_found == needed.size();
  if (has_all || (!declared && named->names_found > 0)) {
    if (has_all) RETURN_IF_ERROR(CheckOnlyATitleIsAbove(*named));
    return *std::move(named);
  }
  const SampleRow& header = named->rows[named->header_row];
  const absl::Status lacking = FindColumns(named->layout.columns, hints.needed).status();
  if (!declared) return BadInput(lacking.message(), ". If it has no header, name its columns in data.columns");
  if (2 * named->names_found < needed.size() || named->header_row > 0) return *std::move(declared);
  return BadInput("line ", header.line, " looks like a header, but ", lacking.message(),
                  ". To go by data.columns instead, set skip_lines to ", header.line);
}

// A column goes by its own numbers, or else by the file's other columns of numbers. If they leave it open, a point is
// a decimal point except in a file with semicolons, which are the sign of a country that writes decimal commas.
void FindNumberStyles(const Sample& sample, CsvLayout& layout) {
  // Between commas, only quotes could hold a decimal comma.
  if (layout.delimiter == ',' && !absl::StrContains(sample.text.substr(0, kSampleBytes), '"')) return;
  std::vector<std::set<char>> in_column(layout.columns.size());
  std::vector<bool> has_text(layout.columns.size());
  for (const SampleRow& row : sample.Rows(layout.delimiter, kRowsForDecimals)) {
    if (row.bytes_through <= layout.bytes_before_rows || !layout.Fits(row.views())) continue;
    for (size_t i = 0; i < in_column.size(); ++i) {
      if (const char mark = DecimalMarkShownBy(row.cells[i])) in_column[i].insert(mark);
      has_text[i] = has_text[i] || ParseNumber(row.cells[i], {}).kind == ParsedNumber::kText;
    }
  }
  std::set<char> in_file;
  for (size_t i = 0; i < in_column.size(); ++i) {
    if (!has_text[i]) in_file.insert(in_column[i].begin(), in_column[i].end());
  }
  for (size_t i = 0; i < in_column.size(); ++i) {
    const std::set<char>& marks = in_column[i].empty() ? in_file : in_column[i];
    if (marks.size() == 1) {
      layout.styles[i].decimal = *marks.begin();
    } else if (in_column[i].size() > 1 || (layout.delimiter == ';' && layout.columns.size() > 1)) {
      layout.styles[i].decimal = 0;
    }
  }
}

}  // namespace

bool CsvLayout::Fits(std::span<const absl::string_view> cells) const {
  if (cells.size() == columns.size()) return true;
  return cells.size() > columns.size() && cells.size() <= most_cells &&
         std::ranges::all_of(cells.subspan(columns.size()), &absl::string_view::empty);
}

absl::StatusOr<CsvLayout> FindCsvLayout(absl::string_view start, bool is_all, int64_t lines_before,
                                        const proto::TableSource& spec, char usual_delimiter,
                                        const ColumnHints& hints) {
  const Sample sample = {start, is_all, lines_before, spec.quotes(), usual_delimiter};
  ASSIGN_OR_RETURN(
      Reading reading,
      ChooseReading(sample, spec.has_delimiter() ? absl::string_view(spec.delimiter()) : kDelimiters, hints));
  CsvLayout& layout = reading.layout;
  if (layout.columns.size() > kMaxColumns) return BadInput("it has more than ", kMaxColumns, " columns");
  layout.styles.resize(layout.columns.size(),
                       spec.has_decimal() ? NumberStyle{spec.decimal()[0], true} : NumberStyle());
  if (!spec.has_decimal()) FindNumberStyles(sample, layout);
  return std::move(layout);
}

}  // namespace halyard
