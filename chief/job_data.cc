#include "chief/job_data.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "chief/interrupt.h"
#include "data/augmenter.h"
#include "job/model_spec.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

std::string FingerprintOf(const LoadedData& loaded, const proto::Data& data) {
  Json parts = {ToJson(loaded.preparation), data.shuffle(), data.shuffle_window_bytes(), ToJson(data.augment()),
                loaded.validation.has_value()};
  for (const Dataset* set : loaded.sets()) parts.push_back(set->info().fingerprint());
  return Hex(StableHash(JsonText(parts)));
}

}  // namespace

absl::StatusOr<JobData> JobData::Read(const proto::Data& data) {
  const Stopwatch reading;
  ASSIGN_OR_RETURN(LoadedData loaded, LoadData(data, {.check_cancelled = CheckInterrupt}));
  if (data.has_augment()) {
    RETURN_IF_ERROR(In("data.augment", Augmenter::Create(data.augment(), loaded.train.examples()).status()));
  }
  std::string fingerprint = FingerprintOf(loaded, data);
  return JobData{std::move(loaded), std::move(fingerprint), reading.Seconds()};
}

double JobData::MostSecondsToLoad() const {
  constexpr double kSlowestReader = 4;
  constexpr double kLeastBytesPerSecond = 10e6;
  double bytes = 0;
  for (const Dataset* set : sets()) bytes += TotalBytes(set->info());
  return kSlowestReader * seconds_to_read + bytes / kLeastBytesPerSecond;
}

proto::JobDataInfo JobData::Info() const {
  proto::JobDataInfo info;
  *info.mutable_train() = train.info();
  if (validation) *info.mutable_validation() = validation->info();
  if (test) *info.mutable_test() = test->info();
  *info.mutable_preparation() = preparation;
  return info;
}

Json JobData::ResultFields() const {
  Json fields = {{"training_examples", train.info().examples()}};
  if (validation) fields["validation_examples"] = validation->info().examples();
  if (test) fields["test_examples"] = test->info().examples();
  fields["bad_records"] = bad_records;
  return fields;
}

const Dataset* JobData::Find(const std::string& dataset_fingerprint) const {
  for (const Dataset* set : sets()) {
    if (set->info().fingerprint() == dataset_fingerprint) return set;
  }
  return nullptr;
}

DataSchedule JobData::ScheduleFor(const proto::Job& job) const {
  return {train.info().examples(), job.training().batch_size(), job.training().seed()};
}

absl::StatusOr<Model> JobData::ModelFor(const proto::Job& job) const {
  const int rows = ScheduleFor(job).LargestPart(std::max(job.training().slots(), 1));
  ASSIGN_OR_RETURN(Model model, BuildModel(job.model(), train.examples(), rows, Pass::kTraining));
  if (model.external) return model;
  RETURN_IF_ERROR(CheckLabels(label_range, job.data().label(), job.model().loss(), model.outputs));
  return model;
}

absl::Status CheckLabels(const LabelRange& labels, const proto::Label& spec, const proto::Loss& loss, int outputs) {
  const std::string& name = proto::Loss::Type_Name(loss.type());
  if (spec.one_hot() || !labels.highest) return absl::OkStatus();
  if (!IsCrossEntropy(loss)) {
    if (!labels.classes_were_found) return absl::OkStatus();
    return BadInput("data.label: ", name, " needs numbers, but the labels are text, such as ", labels.highest->where,
                    "; correct them, or number them in data.label.classes");
  }
  const bool sparse = loss.type() == proto::Loss::sparse_categorical_crossentropy;
  const int top = sparse ? outputs - 1 : 1;
  std::optional<LabelRange::Example> wrong = labels.negative;
  if (!wrong && sparse) wrong = labels.fractional;
  if (!wrong && labels.highest->value > top) wrong = labels.highest;
  if (!wrong) return absl::OkStatus();
  return BadInput(wrong->where, " has label ", wrong->value, ", which is out of range: ",
                  sparse ? absl::StrCat("the model has ", Count(outputs, "output"), ", so labels must be whole numbers")
                         : name + " takes labels",
                  " from 0 to ", top);
}

}  // namespace halyard
