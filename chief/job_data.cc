#include "chief/job_data.h"

#include <future>

#include "data/source.h"

namespace halyard {
namespace {

std::string LabelsOf(const proto::Source& source, absl::string_view path) {
  return absl::StrCat(path, source.has_idx() ? ": " : "", source.idx().labels());
}

}  // namespace

absl::StatusOr<JobData> JobData::Read(const proto::Data& data) {
  std::future<absl::StatusOr<Dataset>> validation;
  if (data.has_validation()) validation = std::async(std::launch::async, [&] { return ReadSource(data.validation()); });
  JobData read;
  ASSIGN_OR_RETURN(read.train, In("data.train", ReadSource(data.train())));
  if (!data.has_validation()) return read;
  ASSIGN_OR_RETURN(read.validation, In("data.validation", validation.get()));
  const auto form = [](const Dataset& set) {
    return absl::StrCat("shape ", ShapeText(set.info().feature_shape()), " and labels of width ",
                        set.info().label_width());
  };
  if (form(read.train) == form(*read.validation)) return read;
  return BadInput("data.validation has examples of ", form(*read.validation), ", but data.train has ",
                  form(read.train));
}

std::string JobData::Fingerprint() const {
  return train.info().fingerprint() + (validation ? validation->info().fingerprint() : "");
}

proto::JobDataInfo JobData::Info() const {
  proto::JobDataInfo info;
  *info.mutable_train() = train.info();
  if (validation) *info.mutable_validation() = validation->info();
  if (test) *info.mutable_test() = test->info();
  return info;
}

Json JobData::ResultFields() const { return {{"training_examples", train.info().examples()}}; }

const Dataset* JobData::Find(const std::string& fingerprint) const {
  if (train.info().fingerprint() == fingerprint) return &train;
  return validation && validation->info().fingerprint() == fingerprint ? &*validation : nullptr;
}

DataSchedule JobData::ScheduleFor(const proto::Job& job) const {
  return {train.info().examples(), job.training().batch_size(), job.training().seed()};
}

absl::StatusOr<Model> JobData::ModelFor(const proto::Job& job) const {
  const int rows = ScheduleFor(job).LargestPart(std::max(job.training().slots(), 1));
  ASSIGN_OR_RETURN(Model model, BuildModel(job.model(), train.examples(), rows, Pass::kTraining));
  if (job.model().loss().type() != proto::Loss::sparse_categorical_crossentropy) return model;
  RETURN_IF_ERROR(In(LabelsOf(job.data().train(), "data.train"), CheckClassNumbers(train.examples(), model.outputs)));
  if (validation) {
    RETURN_IF_ERROR(In(LabelsOf(job.data().validation(), "data.validation"),
                       CheckClassNumbers(validation->examples(), model.outputs)));
  }
  return model;
}

}  // namespace halyard
