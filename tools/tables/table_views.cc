#include "tools/tables/table_views.h"

#include <cstring>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "data/columns.h"
#include "data/encoders/id_key.h"
#include "data/unicode.h"
#include "tools/csv_output.h"

namespace halyard {
namespace {

absl::StatusOr<int> ColumnOf(const NamedTable& table, const std::optional<std::string>& column) {
  if (!column && table.columns.size() < 2) return 0;
  if (!column) return BadInput("each column has rows of its own; give --column=", table.columns[0], " or another");
  if (table.columns.empty()) return BadInput("--column: this table's ids belong to no column");
  ASSIGN_OR_RETURN(const std::vector<int> places, In("--column", FindColumns(table.columns, {*column})));
  return places[0];
}

void AppendValues(const Row& row, int64_t width, int plane, std::string& out) {
  for (int64_t i = plane * width; i < (plane + 1) * width; ++i) {
    AppendNumberCell(Load<float>(row.values.data() + i * sizeof(float)), out);
  }
  EndRow(out);
}

}  // namespace

absl::StatusOr<NamedTable> NamedTable::Find(const Checkpoint& checkpoint, const std::optional<std::string>& name) {
  const Layout& layout = checkpoint.layout();
  if (layout.tables().empty()) return BadInput("the model has no sparse embedding");
  std::vector<std::string> layers;
  for (size_t number = 0; number < layout.tables().size(); ++number) {
    const proto::Variable& variable = layout.table(number);
    layers.push_back(Path(variable.name()).parent_path());
    if (name ? *name == layers.back() || *name == variable.name() : layout.tables().size() == 1) {
      NamedTable table = {static_cast<int>(number)};
      for (const proto::PreparedInput& input : checkpoint.manifest().preparation().inputs()) {
        const proto::IdsInput& ids = input.spec().ids();
        if (input.spec().name() == variable.table().input() && !ids.shared())
          table.columns.assign(ids.columns().begin(), ids.columns().end());
      }
      return table;
    }
  }
  if (!name) return BadInput("give --table=NAME; the model has ", absl::StrJoin(layers, ", "));
  return BadInput("--table: the model has no sparse embedding ", Quoted(*name), "; ", SpellingHint(*name, layers));
}

std::string DescribeTableUse(const proto::Manifest& manifest) {
  std::vector<std::vector<std::string>> rows = {
      {"shard", "rows in memory", "memory", "budget", "rows served", "misses", "read from disk", "changed"}};
  for (const proto::TableUse& use : manifest.table_use()) {
    rows.push_back({absl::StrCat(rows.size() - 1), Grouped(use.rows_in_memory()), ByteSize(use.memory_bytes()),
                    ByteSize(use.budget_bytes()), Grouped(use.rows_served()), Grouped(use.misses()),
                    Grouped(use.rows_from_disk()), Grouped(use.rows_changed())});
  }
  return Table(rows);
}

absl::StatusOr<std::string> DescribeRow(const Checkpoint& checkpoint, const NamedTable& table,
                                        const std::optional<std::string>& column, const std::string& id) {
  ASSIGN_OR_RETURN(const int place, ColumnOf(table, column));
  const absl::StatusOr<Key> key = KeyOfSpelling(place, id);
  RETURN_IF_ERROR(AsBadInput(key.status()));
  ASSIGN_OR_RETURN(const std::optional<Row> row, checkpoint.tables().Find({table.number, *key}));
  const proto::Variable& variable = checkpoint.layout().table(table.number);
  if (!row) return Failure(variable.name(), " has no row for ", Quoted(id));
  if (!row->admitted()) {
    return Failure(variable.name(), " has no row for ", Quoted(id), " yet: it has been in ", row->sightings, " of the ",
                   variable.table().admit_after(), " steps that it needs");
  }
  std::string text = absl::StrCat("last_step,", row->step, "\n");
  for (int plane = 0; plane < checkpoint.manifest().planes_size(); ++plane) {
    AppendTextCell(checkpoint.manifest().planes(plane), text);
    AppendValues(*row, variable.shape(0), plane, text);
  }
  text.pop_back();
  return text;
}

absl::Status ExportTableCsv(const Checkpoint& checkpoint, const NamedTable& table, const Path& file) {
  const int64_t width = checkpoint.layout().table(table.number).shape(0);
  return ReplaceFile(file, [&](const ByteSink& write) {
    std::string text = "column,id,";
    for (int64_t i = 0; i < width; ++i) absl::StrAppend(&text, "value", i, ",");
    EndRow(text);
    RETURN_IF_ERROR(checkpoint.tables().Rows(table.number)->ForEach([&](const Row& row) {
      if (!row.admitted()) return absl::OkStatus();
      const Key& key = row.id.key;
      AppendTextCell(key.column() < table.columns.size() ? table.columns[key.column()] : "", text);
      AppendTextCell(key.Spelling(), text);
      AppendValues(row, width, 0, text);
      return text.size() < kPackedRowsBytes ? absl::OkStatus() : write(std::exchange(text, {}));
    }));
    return write(text);
  });
}

}  // namespace halyard
