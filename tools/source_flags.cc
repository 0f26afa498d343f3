#include "tools/source_flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "data/glob.h"
#include "data/image.h"
#include "job/data_spec.h"
#include "job/proto_json.h"
#include "storage/remote/local_copy.h"

namespace halyard {
namespace {

constexpr const char* kTableFlags[] = {"skip_lines", "delimiter", "decimal", "encoding", "quotes"};

std::string FormatOf(const Path& file, const proto::Source& trained_on) {
  std::error_code ignored;
  if (std::filesystem::is_directory(file, ignored) || IsNamedLikeAnImage(file)) return "images";
  const std::string name = absl::AsciiStrToLower(file.filename().string());
  for (const char* format : {"csv", "tsv", "npy"}) {
    if (absl::EndsWith(absl::StripSuffix(name, ".gz"), absl::StrCat(".", format))) return format;
  }
  if (absl::StrContains(name, ".tfrec")) return "tfrecord";
  return ToJson(trained_on).begin().key();
}

void AddTableFlags(const Arguments& arguments, const proto::Source& trained_on, Json& fields) {
  // How a file is written is found anew for each. Whether its quotes are text is a property of the data.
  fields["quotes"] = (trained_on.has_tsv() ? trained_on.tsv() : trained_on.csv()).quotes();
  for (const std::string flag : kTableFlags) {
    const std::optional<std::string> text = arguments.Text(flag);
    if (!text) continue;
    const bool is_json = flag == "skip_lines" || flag == "quotes";
    fields[flag] = is_json ? ParseJson(*text).value_or(*text) : Json(*text == "\\t" ? "\t" : *text);
  }
}

absl::StatusOr<Json> FieldsOf(const std::string& format, const Words& files, const Arguments& arguments) {
  const std::optional<Path> labels = arguments.File("labels");
  const bool is_table = format == "csv" || format == "tsv";
  for (const char* flag : kTableFlags) {
    if (!is_table && arguments.Has(flag)) return BadInput("--", flag, " is for tables, but this is read as ", format);
  }
  if (format == "idx" && files.size() > 1) return BadInput("give one IDX file");
  if (format == "npy" || format == "idx") {
    Json fields = format == "npy" ? Json{{"features", files}} : Json{{"images", files[0]}};
    if (labels) fields["labels"] = labels->string();
    return fields;
  }
  if (labels) return BadInput("--labels is for npy and idx files, but this is read as ", format);
  if (format == "images") return Json{{"folders", files}};
  if (is_table || format == "tfrecord" || format == "cifar10") return Json{{"files", files}};
  return BadInput("cannot tell how to read ", files[0],
                  "; give --format=csv, tsv, tfrecord, npy, idx, cifar10 or images");
}

}  // namespace

Words WithSourceFlags(Words more) {
  more.insert(more.end(), {"checkpoint", "max_bad_records", "format"});
  more.insert(more.end(), std::begin(kTableFlags), std::end(kTableFlags));
  return more;
}

absl::StatusOr<proto::Source> SourceFromArguments(const Arguments& arguments, const proto::Source& trained_on) {
  Words files(arguments.rest().begin() + 1, arguments.rest().end());
  for (std::string& file : files) {
    ASSIGN_OR_RETURN(file, LocalCopy(Resolve(CallerFolder(), file)));
  }
  ASSIGN_OR_RETURN(const std::vector<Path> first, ExpandGlobs({files[0]}));
  const std::string format = arguments.Text("format").value_or(FormatOf(first[0], trained_on));
  ASSIGN_OR_RETURN(Json fields, FieldsOf(format, files, arguments));
  if (format == "csv" || format == "tsv") AddTableFlags(arguments, trained_on, fields);
  Json json = {{format, fields}};
  Expand(json, *proto::Source::descriptor(), "/");
  proto::Source source;
  RETURN_IF_ERROR(FromJson(json, source));
  RETURN_IF_ERROR(CheckSource(source, format));
  RETURN_IF_ERROR(UseLocalCopies(source));
  return source;
}

absl::Status CheckNoSourceFlags(const Arguments& arguments) {
  for (const std::string& flag : WithSourceFlags({"labels"})) {
    if (flag == "checkpoint" || flag == "max_bad_records" || !arguments.Has(flag)) continue;
    return BadInput("--", flag, " describes files on the command line, but none is given");
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> MaxBadRecords(const Arguments& arguments, int64_t otherwise) {
  ASSIGN_OR_RETURN(const std::optional<int> given, arguments.Number("max_bad_records"));
  if (given && *given < 0) return BadInput("--max_bad_records cannot be negative");
  return given ? *given : otherwise;
}

}  // namespace halyard
