#include "tools/checkpoint_commands.h"

#include <cmath>

#include "absl/strings/str_format.h"
#include "base/console.h"
#include "base/text.h"
#include "chief/checkpoint_choice.h"
#include "chief/report/progress.h"
#include "chief/saved_model.h"
#include "storage/inspect.h"
#include "storage/safetensors.h"
#include "tensor/shape.h"
#include "tools/tables/table_views.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard ckpt list DIR           the checkpoints of a job
       halyard ckpt show DIR           variables, shapes, statistics and non-finite counts
       halyard ckpt row DIR --id=ID [--table=LAYER] [--column=NAME]   one row of a sparse embedding
       halyard ckpt verify DIR         checks every byte of every checkpoint
       halyard ckpt diff DIR DIR       exits 0 only if variables and optimizer state are bit-identical
       halyard ckpt export DIR --out=FILE.safetensors   the variables
       halyard ckpt export DIR --out=FILE.onnx          the whole model
       halyard ckpt export DIR --table=LAYER --out=FILE.csv|FILE.safetensors   one sparse embedding

DIR is one checkpoint, a job folder, or a study's folder, which stands for its winner. In a job folder, commands use
the checkpoint that result.json reports; --checkpoint=best|last|STEP picks another.

example: halyard ckpt export runs/fashion_mlp-0123456789 --out=model.safetensors)";

using Rows = std::vector<std::vector<std::string>>;

absl::StatusOr<Checkpoint> OpenChosen(const std::string& word, const Arguments& arguments) {
  const Path path = Resolve(CallerFolder(), word);
  if (IsCheckpoint(path) && arguments.Has("checkpoint") && arguments.rest().size() == 1) {
    return BadInput("--checkpoint picks from a job folder, but ", word, " is one checkpoint");
  }
  return OpenChosenCheckpoint(path, arguments.Text("checkpoint"));
}

absl::StatusOr<std::vector<Path>> AllOf(const Arguments& arguments) {
  return CheckpointsOf(Resolve(CallerFolder(), arguments.rest()[0]), arguments.Text("checkpoint"));
}

std::string MetricsOf(const proto::Manifest& manifest) {
  Json metrics = Json::object();
  for (const auto& [name, value] :
       std::map<std::string, double>(manifest.metrics().begin(), manifest.metrics().end())) {
    metrics[name] = value;
  }
  return MetricsText(metrics);
}

absl::Status List(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<Path> folders, AllOf(arguments));
  Rows rows = {{"step", "size", "folder", "metrics"}};
  for (const Path& folder : folders) {
    const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(folder);
    if (checkpoint.ok()) {
      const proto::Manifest& manifest = checkpoint->manifest();
      rows.push_back({absl::StrCat(manifest.progress().step()), ByteSize(checkpoint->bytes()), folder.filename(),
                      MetricsOf(manifest)});
    } else if (Exists(folder)) {
      rows.push_back({"-", "-", folder.filename(), std::string(checkpoint.status().message())});
    }
  }
  Say(Table(rows));
  return absl::OkStatus();
}

absl::Status Verify(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<Path> folders, AllOf(arguments));
  int damaged = 0;
  for (const Path& folder : folders) {
    const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(folder);
    const absl::Status whole = checkpoint.ok() ? checkpoint->Verify() : checkpoint.status();
    if (!whole.ok() && !Exists(folder)) continue;
    Say(whole.ok() ? folder.string() + " is whole" : std::string(whole.message()));
    damaged += !whole.ok();
  }
  return damaged == 0 ? absl::OkStatus()
                      : Failure(Count(damaged, "checkpoint"), " of ", folders.size(), " cannot be used");
}

absl::Status Show(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenChosen(arguments.rest()[0], arguments));
  const proto::Manifest& manifest = checkpoint.manifest();
  Rows rows = {{"variable", "shape", "min", "max", "mean", "std", "non-finite"}};
  const Layout& layout = checkpoint.layout();
  std::vector<TableStatistics> tables;
  std::string sizes;
  for (size_t table = 0; table < layout.tables().size(); ++table) {
    ASSIGN_OR_RETURN(tables.emplace_back(), DescribeTable(checkpoint, table));
    absl::StrAppend(&sizes, "\n", layout.table(table).name(), ": ", Count(tables.back().rows, "row"));
    if (tables.back().waiting > 0)
      absl::StrAppend(&sizes, ", and ", Count(tables.back().waiting, "id"), " not yet admitted");
  }
  for (int plane = 0; plane < manifest.planes_size(); ++plane) {
    for (int variable = 0; variable < manifest.variables_size(); ++variable) {
      const TableStatistics* table =
          manifest.variables(variable).has_table() ? &tables[layout.TableNumberOf(variable)] : nullptr;
      ASSIGN_OR_RETURN(const Statistics found, table ? table->planes[plane] : Describe(checkpoint, variable, plane));
      Shape shape(manifest.variables(variable).shape().begin(), manifest.variables(variable).shape().end());
      if (table != nullptr) shape.insert(shape.begin(), table->rows);
      auto& row = rows.emplace_back(Words{ArrayName(manifest, variable, plane), ShapeText(shape)});
      for (const double value : {found.min, found.max, found.mean, found.deviation}) {
        row.push_back(absl::StrFormat("%.4g", value));
      }
      row.push_back(absl::StrCat(found.non_finite));
    }
  }
  Say(absl::StrCat(checkpoint.folder().string(), "\nstep ", manifest.progress().step(), "  ",
                   Count(checkpoint.layout().parameter_count(), "parameter"), "  ", MetricsOf(manifest), sizes, "\n\n",
                   Table(rows), tables.empty() ? "" : "\n\n" + DescribeTableUse(manifest)));
  return absl::OkStatus();
}

absl::Status ShowRow(const Arguments& arguments) {
  const std::optional<std::string> id = arguments.Text("id");
  if (!id) return BadInput("give --id=ID, as the data spells it");
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenChosen(arguments.rest()[0], arguments));
  ASSIGN_OR_RETURN(const NamedTable table, NamedTable::Find(checkpoint, arguments.Text("table")));
  ASSIGN_OR_RETURN(const std::string text, DescribeRow(checkpoint, table, arguments.Text("column"), *id));
  Say(text);
  return absl::OkStatus();
}

absl::Status Diff(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const Checkpoint a, OpenChosen(arguments.rest()[0], arguments));
  ASSIGN_OR_RETURN(const Checkpoint b, OpenChosen(arguments.rest()[1], arguments));
  ASSIGN_OR_RETURN(const std::vector<Difference> differences, Compare(a, b));
  Say(absl::StrCat("A: ", a.folder().string(), "\nB: ", b.folder().string()));
  if (differences.empty()) {
    Say("all variables and optimizer state are bit-identical");
    return absl::OkStatus();
  }
  Rows rows = {{"variable", "values that differ", "largest difference"}};
  for (const Difference& difference : differences) {
    rows.push_back(difference.mismatch.empty()
                       ? Words{difference.array, Grouped(difference.count), absl::StrFormat("%.3g", difference.largest)}
                       : Words{difference.array, difference.mismatch});
  }
  Say(Table(rows));
  return Failure("the checkpoints differ");
}

absl::Status ExportModel(const Arguments& arguments, const Path& file) {
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenChosen(arguments.rest()[0], arguments));
  ASSIGN_OR_RETURN(const Path job_folder, JobFolderOf(Resolve(CallerFolder(), arguments.rest()[0])));
  ASSIGN_OR_RETURN(const std::string bytes, OnnxModelOf(job_folder, checkpoint));
  RETURN_IF_ERROR(ReplaceFile(file, bytes));
  Say(absl::StrCat("wrote the model of step ", checkpoint.manifest().progress().step(), " to ", file.string()));
  return absl::OkStatus();
}

absl::Status ExportTable(const Arguments& arguments, const Path& file) {
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenChosen(arguments.rest()[0], arguments));
  ASSIGN_OR_RETURN(const NamedTable table, NamedTable::Find(checkpoint, arguments.Text("table")));
  RETURN_IF_ERROR(file.extension() == ".csv"
                      ? ExportTableCsv(checkpoint, table, file)
                      : ExportSafetensors(checkpoint, file, checkpoint.layout().tables()[table.number]));
  Say(absl::StrCat("wrote ", checkpoint.layout().table(table.number).name(), " of step ",
                   checkpoint.manifest().progress().step(), " to ", file.string()));
  return absl::OkStatus();
}

absl::Status Export(const Arguments& arguments) {
  const std::optional<Path> file = arguments.File("out");
  const Path extension = file ? file->extension() : "";
  if (!file ||
      (extension != ".safetensors" && extension != ".csv" && (extension != ".onnx" || arguments.Has("table")))) {
    return BadInput("give --out=FILE.safetensors or --out=FILE.onnx; one table goes to FILE.safetensors or FILE.csv");
  }
  if (!Exists(file->parent_path())) return BadInput("the folder ", file->parent_path().string(), " does not exist");
  if (extension == ".onnx") return ExportModel(arguments, *file);
  if (extension == ".csv" || arguments.Has("table")) return ExportTable(arguments, *file);
  ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenChosen(arguments.rest()[0], arguments));
  RETURN_IF_ERROR(ExportSafetensors(checkpoint, *file));
  Say(absl::StrCat("wrote ", Count(checkpoint.manifest().variables_size(), "variable"), " of step ",
                   checkpoint.manifest().progress().step(), " to ", file->string()));
  return absl::OkStatus();
}

absl::Status Dispatch(const std::string& name, const Words& words) {
  struct Command {
    absl::Status (*run)(const Arguments&);
    Words flags = {"checkpoint"};
  };
  const std::map<std::string, Command> commands = {
      {"list", {List}},     {"show", {Show}}, {"row", {ShowRow, {"checkpoint", "table", "column", "id"}}},
      {"verify", {Verify}}, {"diff", {Diff}}, {"export", {Export, {"checkpoint", "table", "out"}}}};
  if (!commands.contains(name)) {
    return BadInput("unknown command \"ckpt ", name, "\"; ",
                    SpellingHint(name, {"list", "show", "row", "verify", "diff", "export"}));
  }
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, commands.at(name).flags));
  const int folders = name == "diff" ? 2 : 1;
  if (arguments.rest().size() != folders) {
    return BadInput("ckpt ", name, " takes ", Count(folders, "folder"), "; see halyard ckpt --help");
  }
  return commands.at(name).run(arguments);
}

}  // namespace

int CheckpointCommand(const Words& words) {
  if (AsksForHelp(words)) return Help(kHelp);
  if (words.empty()) return Conclude(BadInput("ckpt needs a command\n", kHelp));
  return Conclude(Dispatch(words[0], {words.begin() + 1, words.end()}));
}

}  // namespace halyard
