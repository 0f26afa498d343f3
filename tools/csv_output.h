// Cells of CSV that a spreadsheet may open. Each function adds a cell and the comma after it.
#pragma once

#include <string>

#include "base/status.h"
#include "data/record.h"

namespace halyard {

// Text stays text: what a spreadsheet would take for a formula gets a ' before it.
void AppendTextCell(absl::string_view text, std::string& row);

// With the fewest digits that read back as the same float.
void AppendNumberCell(float number, std::string& row);

// A list becomes one cell, with spaces between its values.
void AppendFieldCell(const Field& field, std::string& row);

// Turns the last comma into the row's end.
inline void EndRow(std::string& row) { row.back() = '\n'; }

// Whole rows, byte for byte unless a terminal would get control characters.
absl::Status WriteToStandardOutput(absl::string_view rows);

}  // namespace halyard
