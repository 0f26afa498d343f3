// Works out from a table's first lines how it is written: its delimiter, its header and its decimal marks.
#pragma once

#include <span>

#include "data/source.h"

namespace halyard {

struct CsvLayout {
  char delimiter = ',';
  Names columns;
  // One for each column.
  std::vector<NumberStyle> styles;
  bool has_header = false;
  // Rows may end in empty cells up to this many in all, as they do when every line ends with a delimiter.
  size_t most_cells = 0;
  // Of the title and the header.
  int64_t bytes_before_rows = 0;
  int64_t lines_before_rows = 0;

  bool Fits(std::span<const absl::string_view> cells) const;
};

// `start` is the first part of the file, after `lines_before` lines; `is_all` says that no more follows. A table of
// one column shows no delimiter, and gets the usual one if that fits.
absl::StatusOr<CsvLayout> FindCsvLayout(absl::string_view start, bool is_all, int64_t lines_before,
                                        const proto::TableSource& spec, char usual_delimiter, const ColumnHints& hints);

}  // namespace halyard
