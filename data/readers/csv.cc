#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/text.h"
#include "data/input_file.h"
#include "data/readers/csv_layout.h"
#include "data/readers/csv_splitter.h"
#include "data/source.h"
#include "data/unicode.h"

namespace halyard {
namespace {

constexpr int64_t kMaxRowBytes = 4 << 20;
constexpr absl::string_view kByteOrderMark = "\xef\xbb\xbf";

absl::Status CheckText(absl::string_view text) {
  if (absl::StrContains(text, '\0')) {
    return BadRecord(
        R"(it holds a NUL byte, so the file is damaged, binary or UTF-16; for that, set "encoding" to "UTF-16LE")");
  }
  if (IsUtf8(text)) return absl::OkStatus();
  return BadRecord(
      R"(it is not UTF-8 text; save the file as UTF-8, or set the source's "encoding", such as "windows-1252")");
}

absl::StatusOr<InputFile> OpenAsUtf8(const Path& path, std::string encoding) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  ASSIGN_OR_RETURN(absl::string_view start, file.Peek(512));
  if (const absl::string_view format = ForeignFormatOf(start); !format.empty()) {
    return BadInput(file.name(), " is ", format, "; a table must be CSV or TSV text, plain or gzip");
  }
  if (encoding.empty() && (absl::StartsWith(start, "\xff\xfe") || absl::StartsWith(start, "\xfe\xff"))) {
    encoding = "UTF-16";
  }
  if (!encoding.empty() && !absl::StartsWith(start, kByteOrderMark)) {
    ASSIGN_OR_RETURN(file, InputFile::Transcode(std::move(file), encoding));
    ASSIGN_OR_RETURN(start, file.Peek(512));
  }
  if (absl::StartsWith(start, kByteOrderMark)) file.Skip(kByteOrderMark.size());
  return file;
}

class CsvReader : public RecordReader {
 public:
  explicit CsvReader(InputFile file) : file_(std::move(file)) {}

  absl::Status Start(proto::TableSource spec, char usual_delimiter, const ColumnHints& hints) {
    while (lines_read_ < spec.skip_lines()) RETURN_IF_ERROR(SkipLine());
    ASSIGN_OR_RETURN(absl::string_view start, file_.Peek(kMaxRowBytes));
    // Excel's way to state the delimiter.
    if (absl::StartsWith(start, "sep=") && start.size() > 5 && absl::StrContains(",;\t|", start[4]) &&
        (start[5] == '\n' || start[5] == '\r')) {
      if (!spec.has_delimiter()) spec.set_delimiter({start[4]});
      RETURN_IF_ERROR(SkipLine());
      ASSIGN_OR_RETURN(start, file_.Peek(kMaxRowBytes));
    }
    const bool is_all = start.size() < kMaxRowBytes;
    if (is_all && absl::StripAsciiWhitespace(start).empty()) return BadInput(Name(), " is empty");
    if (FirstLineBytes(start, is_all) < 0) return TooLong();
    absl::StatusOr<CsvLayout> layout = FindCsvLayout(start, is_all, lines_read_, spec, usual_delimiter, hints);
    const int64_t top = layout.ok() ? layout->bytes_before_rows : FirstLineBytes(start, is_all);
    RETURN_IF_ERROR(In(Name(), AsBadInput(CheckText(start.substr(0, top)))));
    ASSIGN_OR_RETURN(layout_, In(Name(), std::move(layout)));
    splitter_ = CsvSplitter(layout_.delimiter, spec.quotes());
    file_.Skip(layout_.bytes_before_rows);
    lines_read_ += layout_.lines_before_rows;
    return absl::OkStatus();
  }

  const Names& columns() const override { return layout_.columns; }
  std::string Name() const override { return file_.name(); }
  std::string Where() const override { return absl::StrCat(file_.name(), ", line ", line_); }

  std::string Hint() const override {
    if (layout_.has_header || records_ > 1) return "";
    return absl::StrCat("if this line is a title, or a header that data.columns does not match, set skip_lines to ",
                        lines_read_);
  }

  absl::StatusOr<bool> Next(std::span<const int> wanted, Field* fields) override {
    const std::vector<absl::string_view>& cells = splitter_.cells();
    absl::string_view text;
    CsvSplitter::Outcome outcome;
    do {
      ASSIGN_OR_RETURN(outcome, TakeRow(text));
      if (text.empty()) return false;
    } while (outcome == CsvSplitter::Outcome::kRow && (IsBlank(text) || RepeatsTheHeader()));
    ++records_;
    RETURN_IF_ERROR(CheckText(text));
    if (outcome != CsvSplitter::Outcome::kRow) {
      return BadRecord(outcome == CsvSplitter::Outcome::kUnclosedQuote
                           ? "a quote is never closed"
                           : "a quoted field goes on after its closing quote",
                       R"(; write a quote inside a field as "", or set the source's "quotes" to false)");
    }
    if (!layout_.Fits(cells)) {
      return BadRecord("it has ", Count(cells.size(), "field"), ", but ",
                       layout_.has_header ? "the header" : "data.columns", " has ", layout_.columns.size());
    }
    for (const int column : wanted) {
      *fields++ = {.kind = Field::kCell, .style = layout_.styles[column], .bytes = cells[column], .count = 1};
    }
    return true;
  }

 private:
  absl::Status TooLong() const {
    return BadInput(Name(), ", line ", lines_read_ + 1, ": the row is over the limit of ", ByteSize(kMaxRowBytes),
                    ", or a quote in it is never closed");
  }

  absl::Status SkipLine() {
    ASSIGN_OR_RETURN(absl::string_view text, file_.Peek(1));
    if (text.empty()) return BadInput(Name(), " has only ", Count(lines_read_, "line"), ", fewer than skip_lines");
    int64_t bytes = FirstLineBytes(text, false);
    if (bytes < 0) {
      ASSIGN_OR_RETURN(text, file_.Peek(kMaxRowBytes));
      bytes = FirstLineBytes(text, text.size() < kMaxRowBytes);
    }
    if (bytes < 0) return TooLong();
    file_.Skip(bytes);
    ++lines_read_;
    return absl::OkStatus();
  }

  // Splits the next row. Its `text` is empty at the end of the file.
  absl::StatusOr<CsvSplitter::Outcome> TakeRow(absl::string_view& text) {
    for (int64_t needed = 1;; needed = std::min<int64_t>(2 * text.size(), kMaxRowBytes + 1)) {
      ASSIGN_OR_RETURN(text, file_.Peek(needed));
      const CsvSplitter::Row row = splitter_.Split(text, /*is_all=*/text.size() < needed);
      const bool unfinished = row.outcome == CsvSplitter::Outcome::kUnfinished;
      if ((unfinished ? std::ssize(text) : row.bytes) > kMaxRowBytes) return TooLong();
      if (unfinished) continue;
      text = text.substr(0, row.bytes);
      file_.Skip(row.bytes);
      line_ = lines_read_ + 1;
      lines_read_ += row.lines;
      return row.outcome;
    }
  }

  // In a table of one column, "" is how a missing value is told from a blank line.
  bool IsBlank(absl::string_view text) const {
    return splitter_.IsBlank() && (layout_.columns.size() > 1 || !absl::StrContains(text, '"'));
  }

  // As it does where files were joined, each with its header and perhaps its byte-order mark.
  bool RepeatsTheHeader() const {
    const std::vector<absl::string_view>& cells = splitter_.cells();
    const Names& names = layout_.columns;
    return layout_.has_header && names.size() > 1 && cells.size() >= names.size() &&
           std::equal(names.begin() + 1, names.end(), cells.begin() + 1) && absl::StrContains(cells[0], names[0]);
  }

  InputFile file_;
  CsvLayout layout_;
  CsvSplitter splitter_{',', true};
  int64_t lines_read_ = 0;
  // Where the last row began.
  int64_t line_ = 0;
  int64_t records_ = 0;
};

ReaderOpeners ListTables(const proto::Source& source) {
  proto::TableSource spec = source.has_csv() ? source.csv() : source.tsv();
  const google::protobuf::RepeatedPtrField<std::string> files = std::move(*spec.mutable_files());
  const char usual_delimiter = source.has_tsv() ? '\t' : ',';
  return OneForEachFile(
      files, [=](const Path& path, const ColumnHints& hints) -> absl::StatusOr<std::unique_ptr<RecordReader>> {
        ASSIGN_OR_RETURN(InputFile file, OpenAsUtf8(path, spec.encoding()));
        auto reader = std::make_unique<CsvReader>(std::move(file));
        RETURN_IF_ERROR(reader->Start(spec, usual_delimiter, hints));
        return reader;
      });
}

const ReaderRegistration kCsv(proto::Source::kCsv, ListTables);
const ReaderRegistration kTsv(proto::Source::kTsv, ListTables);

}  // namespace
}  // namespace halyard
