#include "tools/predict_command.h"

#include <unistd.h>

#include "absl/strings/str_split.h"
#include "base/console.h"
#include "base/finite.h"
#include "base/text.h"
#include "chief/interrupt.h"
#include "data/example_reader.h"
#include "data/glob.h"
#include "storage/remote/local_copy.h"
#include "tools/csv_output.h"
#include "tools/prediction_columns.h"
#include "tools/source_flags.h"
#include "tools/trained_model.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard predict DIR FILE... [--out=FILE.csv] [--keep=COLUMN,...] [--top=K]

Writes a row of CSV for each record or image, in order: the class and its probabilities, or the numbers predicted.
DIR is a job folder, a study's folder or a checkpoint. A FILE is a table, a TFRecord file, an array, an image, a
folder of images or a glob, and is prepared as the training data was.

  --out=FILE.csv                written whole or not at all; default: standard output
  --keep=COLUMN,...             columns to copy from the input; * stands for any text. Default: an image's file
  --top=K                       only the K likeliest classes, in place of all probabilities
)";

constexpr char kExample[] =
    "\n\nexample: halyard predict runs/table-0123456789 new.csv --keep=id --out=predictions.csv";

// Holds each record's row until its batch has run.
class Predictor {
 public:
  Predictor(TrainedModel& model, PredictionColumns& columns, size_t kept, const ByteSink& write)
      : model_(model), columns_(columns), kept_(kept), write_(write) {}

  absl::Status Add(const Example& example) {
    for (size_t i = 0; i < kept_; ++i) AppendFieldCell(example.kept.empty() ? Field() : example.kept[i], kept_cells_);
    waiting_.push_back({kept_cells_.size(), example.problem.ok()});
    if (example.problem.ok()) model_.Add(example.features, {});
    return waiting_.size() == TrainedModel::kBatchRows ? RunBatch() : absl::OkStatus();
  }

  absl::Status Finish() {
    RETURN_IF_ERROR(RunBatch());
    return write_(text_);
  }

  int64_t rows() const { return rows_; }

 private:
  struct Waiting {
    size_t cells_end;
    bool is_example;
  };

  absl::Status RunBatch() {
    constexpr size_t kWriteBytes = 64 << 10;
    if (!CheckInterrupt().ok()) return absl::CancelledError("interrupted");
    ASSIGN_OR_RETURN(std::span<float> outputs, model_.Run());
    const size_t width = model_.model().outputs;
    size_t cells_begin = 0;
    for (const Waiting& record : waiting_) {
      ++rows_;
      text_.append(kept_cells_, cells_begin, record.cells_end - cells_begin);
      cells_begin = record.cells_end;
      if (record.is_example) {
        RETURN_IF_ERROR(AppendPrediction(outputs.first(width)));
        outputs = outputs.subspan(width);
      } else {
        // A row of one empty cell would be a blank line, which readers pass over.
        text_ += kept_ + columns_.names().size() == 1 ? "\"\"," : std::string(columns_.names().size(), ',');
      }
      EndRow(text_);
    }
    waiting_.clear();
    kept_cells_.clear();
    if (text_.size() < kWriteBytes) return absl::OkStatus();
    RETURN_IF_ERROR(write_(text_));
    text_.clear();
    return absl::OkStatus();
  }

  absl::Status AppendPrediction(std::span<float> outputs) {
    if (!AllFinite(outputs)) {
      return Failure("the model's output for record ", Grouped(rows_),
                     " is not finite; its inputs may be far too large");
    }
    columns_.Append(outputs, text_);
    return absl::OkStatus();
  }

  TrainedModel& model_;
  PredictionColumns& columns_;
  const size_t kept_;
  const ByteSink& write_;
  std::string kept_cells_;
  std::vector<Waiting> waiting_;
  std::string text_;
  int64_t rows_ = 0;
};

absl::StatusOr<std::string> HeaderOf(const Names& kept, const Names& predicted) {
  std::string header;
  for (const std::string& name : kept) {
    if (std::ranges::contains(predicted, name))
      return BadInput("--keep: \"", name, "\" is also a column of the output");
    AppendTextCell(name, header);
  }
  for (const std::string& name : predicted) AppendTextCell(name, header);
  EndRow(header);
  return header;
}

absl::Status CheckDestination(const Path& out, const Arguments& arguments) {
  std::error_code ignored;
  if (!Exists(out.parent_path())) return BadInput("the folder ", out.parent_path().string(), " does not exist");
  if (!Exists(out)) return absl::OkStatus();
  if (!std::filesystem::is_regular_file(out, ignored)) return BadInput("--out: ", out.string(), " is not a plain file");
  for (const std::string& word : std::span(arguments.rest()).subspan(1)) {
    ASSIGN_OR_RETURN(const Path copy, LocalCopy(Resolve(CallerFolder(), word)));
    ASSIGN_OR_RETURN(const std::vector<Path> inputs, ExpandGlobs({copy}));
    for (const Path& input : inputs) {
      if (std::filesystem::equivalent(input, out, ignored))
        return BadInput("--out would overwrite the input ", input.string());
    }
  }
  return absl::OkStatus();
}

Names KeptColumns(const Arguments& arguments, const proto::Source& source) {
  if (!arguments.Has("keep")) return source.has_images() ? Names{kFileColumn} : Names();
  Names names = absl::StrSplit(*arguments.Text("keep"), ',', absl::SkipWhitespace());
  for (std::string& name : names) absl::StripAsciiWhitespace(&name);
  return names;
}

absl::Status Predict(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, WithSourceFlags({"out", "keep", "top"})));
  if (arguments.rest().size() < 2) return BadInput("predict takes a job folder and files; see halyard predict --help");
  const std::optional<Path> out = arguments.File("out");
  if (out) RETURN_IF_ERROR(CheckDestination(*out, arguments));
  ASSIGN_OR_RETURN(const std::optional<int> top, arguments.Number("top"));
  ASSIGN_OR_RETURN(const int64_t allowed, MaxBadRecords(arguments, 0));

  ASSIGN_OR_RETURN(const std::unique_ptr<TrainedModel> model, TrainedModel::Open(arguments, Pass::kPrediction));
  const proto::Job& job = model->job();
  ASSIGN_OR_RETURN(PredictionColumns columns,
                   PredictionColumns::For(job.model().loss(), model->preparation(), model->model().outputs, top));
  ASSIGN_OR_RETURN(const proto::Source source, SourceFromArguments(arguments, job.data().train()));
  ASSIGN_OR_RETURN(Preprocessor preprocessor, model->PreprocessorFor(source));
  ASSIGN_OR_RETURN(ExampleReader reader,
                   ExampleReader::Open(source, job.data(), preprocessor, KeptColumns(arguments, source)));
  ASSIGN_OR_RETURN(const std::string header, HeaderOf(reader.kept(), columns.names()));

  BadRecords bad_records(allowed, "--max_bad_records");
  int64_t rows = 0;
  const ByteSource produce = [&](const ByteSink& write) {
    Predictor predictor(*model, columns, reader.kept().size(), write);
    RETURN_IF_ERROR(write(header));
    RETURN_IF_ERROR(reader.ForEach([&](const Example& example) {
      if (!example.problem.ok()) RETURN_IF_ERROR(bad_records.Add(example.problem));
      return predictor.Add(example);
    }));
    RETURN_IF_ERROR(predictor.Finish());
    rows = predictor.rows();
    return rows > 0 ? absl::OkStatus() : BadInput(reader.Name(), " has no records");
  };
  // So that an interrupt takes the unfinished file away.
  if (out) CatchInterrupts();
  RETURN_IF_ERROR(out ? ReplaceFile(*out, produce, Durability::kProcessCrash) : produce(WriteToStandardOutput));
  for (const std::string& note : preprocessor.Notes()) Warn("note: " + note);
  if (bad_records.count() > 0) Warn("note: no prediction for " + Count(bad_records.count(), "bad record"));
  if (out)
    Say(absl::StrCat("wrote ", Count(rows, "row"), " to ", out->string(), ", with the variables of step ",
                     model->step()));
  return absl::OkStatus();
}

}  // namespace

int PredictCommand(const Words& words) {
  return AsksForHelp(words) ? Help(absl::StrCat(kHelp, kSourceFlagsHelp, kExample)) : Conclude(Predict(words));
}

}  // namespace halyard
