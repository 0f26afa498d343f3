#include "data/load.h"

#include "base/clock.h"
#include "base/console.h"
#include "base/machine.h"
#include "base/text.h"
#include "data/example_reader.h"
#include "data/split.h"

namespace halyard {
namespace {

// Every checkpoint's manifest holds the preparation, as does the message that starts each replica.
constexpr int64_t kMaxPreparationBytes = 8 << 20;

// Examples that wait for what is learnt from them, or for their count: features and labels, row by row.
class Drafts {
 public:
  using Visitor = absl::FunctionRef<absl::Status(int64_t example, char* features, const float* labels)>;

  Drafts(Spool spool, const Examples& form)
      : spool_(std::move(spool)),
        padding_(RoundUp<int64_t>(form.row_bytes, sizeof(float)) - form.row_bytes, '\0'),
        labels_at_(form.row_bytes + padding_.size()),
        bytes_each_(labels_at_ + form.label_width * sizeof(float)) {}

  int64_t count() const { return spool_.size() / bytes_each_; }

  absl::Status Add(const Example& example) {
    RETURN_IF_ERROR(spool_.Append(example.features));
    if (!padding_.empty()) RETURN_IF_ERROR(spool_.Append(padding_));
    return spool_.Append(AsBytes(example.labels.data(), example.labels.size()));
  }

  absl::Status Scan(Visitor visit) { return spool_.Scan(bytes_each_, RowByRow(visit)); }
  absl::Status Drain(Visitor visit) && { return std::move(spool_).Drain(bytes_each_, RowByRow(visit)); }

 private:
  std::function<absl::Status(char*, int64_t)> RowByRow(Visitor visit) const {
    return [this, visit, example = int64_t{0}](char* piece, int64_t bytes) mutable {
      for (char* row = piece; row < piece + bytes; row += bytes_each_) {
        RETURN_IF_ERROR(visit(example++, row, reinterpret_cast<const float*>(row + labels_at_)));
      }
      return absl::OkStatus();
    };
  }

  Spool spool_;
  std::string padding_;
  int64_t labels_at_;
  int64_t bytes_each_;
};

class Loader {
 public:
  Loader(const proto::Data& data, Preprocessor preprocessor, const LoadOptions& options)
      : data_(data),
        options_(options),
        budget_(MemoryBudgetFor(data)),
        preprocessor_(std::move(preprocessor)),
        bad_records_(data.max_bad_records(), "data.max_bad_records", options.quiet) {}

  absl::StatusOr<LoadedData> Load() && {
    RETURN_IF_ERROR(ReadTraining());
    loaded_.preparation = preprocessor_.Save();
    RETURN_IF_ERROR(CheckPreparationSize());
    if (data_.has_validation()) {
      ASSIGN_OR_RETURN(loaded_.validation, ReadHeldOut(/*test=*/false));
    }
    if (data_.has_test()) {
      ASSIGN_OR_RETURN(loaded_.test, ReadHeldOut(/*test=*/true));
    }
    loaded_.label_range = preprocessor_.label_range();
    loaded_.bad_records = bad_records_.count();
    loaded_.notes = preprocessor_.Notes();
    return std::move(loaded_);
  }

  absl::StatusOr<Dataset> ReadHeldOut(bool test) {
    ASSIGN_OR_RETURN(DatasetWriter writer, DatasetWriter::Create(budget_));
    RETURN_IF_ERROR(Read(test ? "data.test" : "data.validation", test ? data_.test() : data_.validation(),
                         [&](const Example& example) { return writer.Add(example.features, example.labels); }));
    return std::move(writer).Finish(preprocessor_.form());
  }

 private:
  // Call it for each example of each pass.
  absl::Status Pace(absl::string_view source, int64_t examples) {
    constexpr int64_t kBytesBetweenChecks = 1 << 20;
    constexpr double kSecondsBetweenReports = 10;
    unchecked_bytes_ += preprocessor_.form().row_bytes + (preprocessor_.has_slow_inputs() ? 64 << 10 : 64);
    if (unchecked_bytes_ < kBytesBetweenChecks) return absl::OkStatus();
    unchecked_bytes_ = 0;
    if (!options_.quiet && since_report_.Seconds() > kSecondsBetweenReports) {
      Warn(absl::StrCat("reading ", source, ": ", Count(examples, "example"), " so far"));
      since_report_.Restart();
    }
    return options_.check_cancelled();
  }

  // Gives `add` the good records, of which there is at least one.
  absl::Status Read(absl::string_view name, const proto::Source& source, ExampleReader::Visitor add) {
    ASSIGN_OR_RETURN(ExampleReader reader, In(name, ExampleReader::Open(source, data_, preprocessor_)));
    int64_t examples = 0;
    absl::Status status = reader.ForEach([&](const Example& example) {
      RETURN_IF_ERROR(Pace(name, examples));
      if (!example.problem.ok()) return bad_records_.Add(example.problem);
      if (examples++ == kMaxElements) return BadInput("more than ", Grouped(kMaxElements), " examples");
      return add(example);
    });
    if (absl::IsCancelled(status)) return status;
    return In(name, status.ok() && examples == 0 ? BadInput(reader.Name(), " has no examples") : status);
  }

  absl::Status ReadTraining() {
    ASSIGN_OR_RETURN(DatasetWriter train, DatasetWriter::Create(budget_));
    std::optional<Drafts> drafts;
    RETURN_IF_ERROR(Read("data.train", data_.train(), [&](const Example& example) -> absl::Status {
      // Only the first record tells whether the labels need learning.
      if (train.count() == 0 && !drafts && (preprocessor_.Learns() || data_.has_validation_split())) {
        ASSIGN_OR_RETURN(Spool spool, Spool::Create(budget_));
        drafts.emplace(std::move(spool), preprocessor_.form());
      }
      return drafts ? drafts->Add(example) : train.Add(example.features, example.labels);
    }));
    if (drafts) RETURN_IF_ERROR(LearnAndSplit(*std::move(drafts), train));
    ASSIGN_OR_RETURN(loaded_.train, std::move(train).Finish(preprocessor_.form()));
    return absl::OkStatus();
  }

  absl::Status LearnAndSplit(Drafts drafts, DatasetWriter& train) {
    const int64_t count = drafts.count();
    ASSIGN_OR_RETURN(const Split split, Split::Of(data_, count));
    if (preprocessor_.Observes()) {
      RETURN_IF_ERROR(drafts.Scan([&](int64_t example, const char* features, const float*) {
        if (!split.IsHeldOut(example)) preprocessor_.Observe(features);
        return Pace("data.train", count);
      }));
    }
    RETURN_IF_ERROR(preprocessor_.Learn());
    const Examples& form = preprocessor_.form();
    ASSIGN_OR_RETURN(DatasetWriter validation, DatasetWriter::Create(budget_));
    std::vector<float> labels(form.label_width);
    RETURN_IF_ERROR(std::move(drafts).Drain([&](int64_t example, char* features, const float* draft_labels) {
      preprocessor_.Revise(features, draft_labels, labels.data());
      RETURN_IF_ERROR((split.IsHeldOut(example) ? validation : train).Add(AsBytes(features, form.row_bytes), labels));
      return Pace("data.train", count);
    }));
    if (validation.count() == 0) return absl::OkStatus();
    ASSIGN_OR_RETURN(loaded_.validation, std::move(validation).Finish(form));
    return absl::OkStatus();
  }

  absl::Status CheckPreparationSize() const {
    const int64_t bytes = loaded_.preparation.ByteSizeLong();
    if (bytes <= kMaxPreparationBytes) return absl::OkStatus();
    const proto::PreparedInput& largest =
        *std::ranges::max_element(loaded_.preparation.inputs(), {}, &proto::PreparedInput::ByteSizeLong);
    if (2 * largest.ByteSizeLong() < loaded_.preparation.label().ByteSizeLong()) {
      return BadInput("data.label: the names of its classes are over the limit of ", ByteSize(kMaxPreparationBytes));
    }
    return BadInput("data.inputs.", largest.spec().name(), ": the vocabularies and statistics take ", ByteSize(bytes),
                    ", over the limit of ", ByteSize(kMaxPreparationBytes),
                    "; keep fewer values, or give the input hash_buckets");
  }

  const proto::Data& data_;
  const LoadOptions& options_;
  MemoryBudget budget_;
  Preprocessor preprocessor_;
  BadRecords bad_records_;
  int64_t unchecked_bytes_ = 0;
  Stopwatch since_report_;
  LoadedData loaded_;
};

}  // namespace

std::vector<const Dataset*> LoadedData::sets() const {
  std::vector<const Dataset*> all = {&train};
  if (validation) all.push_back(&*validation);
  if (test) all.push_back(&*test);
  return all;
}

absl::StatusOr<LoadedData> LoadData(const proto::Data& data, const LoadOptions& options) {
  return Loader(data, Preprocessor(data), options).Load();
}

absl::StatusOr<Dataset> LoadHeldOut(const proto::Data& data, bool test, const proto::Preparation& preparation,
                                    const LoadOptions& options) {
  ASSIGN_OR_RETURN(Preprocessor preprocessor, Preprocessor::Restore(preparation, /*with_labels=*/true));
  return Loader(data, std::move(preprocessor), options).ReadHeldOut(test);
}

MemoryBudget MemoryBudgetFor(const proto::Data& data) {
  return {data.has_max_memory_bytes() ? data.max_memory_bytes() : UsableMemoryBytes() / 4};
}

}  // namespace halyard
