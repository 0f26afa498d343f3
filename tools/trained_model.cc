#include "tools/trained_model.h"

#include <numeric>

#include "base/machine.h"
#include "chief/checkpoint_choice.h"
#include "chief/sizing.h"
#include "job/data_spec.h"
#include "nn/backend/cpu/cpu_device.h"
#include "nn/metrics.h"

namespace halyard {
namespace {

int ThreadsFor(const Model& model) {
  proto::Job alone;
  alone.mutable_topology()->set_workers(1);
  proto::Hello here;
  here.set_cores(UsableCores());
  return ThreadsPerReplica(alone, {here}, model.Flops());
}

// Makes an input take image files of any size, also if it was trained on arrays of pixels.
absl::Status TakeImageFiles(proto::PreparedInput& input) {
  const Shape shape(input.shape().begin(), input.shape().end());
  const proto::ArrayInput& array = input.spec().array();
  const int64_t channels = shape.size() == 2 ? 1 : shape.back();
  const bool holds_pixels = input.spec().has_array() && array.type() == proto::ArrayInput::uint8 &&
                            !array.has_id_count() && (shape.size() == 2 || shape.size() == 3) &&
                            (channels == 1 || channels == 3);
  if (!holds_pixels && !input.spec().has_image()) {
    return BadInput("the model was not trained on images, or on arrays of pixels from 0 to 255");
  }
  proto::ImageInput& image = *input.mutable_spec()->mutable_image();
  image.mutable_size()->Assign(shape.begin(), shape.begin() + 2);
  image.set_channels(channels);
  if (shape.size() == 2) input.add_shape(1);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<TrainedModel>> TrainedModel::Open(const Arguments& arguments, Pass pass) {
  const Path path = Resolve(CallerFolder(), arguments.rest()[0]);
  if (IsCheckpoint(path) && arguments.Has("checkpoint")) {
    return BadInput("--checkpoint picks from a job folder, but ", path.string(), " is one checkpoint");
  }
  ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenChosenCheckpoint(path, arguments.Text("checkpoint")));
  ASSIGN_OR_RETURN(const Path job_folder, JobFolderOf(path));
  std::unique_ptr<TrainedModel> trained(new TrainedModel);
  trained->pass_ = pass;
  ASSIGN_OR_RETURN(trained->saved_, SavedModel::Read(job_folder, checkpoint, kBatchRows, pass));
  trained->preparation_ = checkpoint.manifest().preparation();
  trained->checkpoint_folder_ = checkpoint.folder();
  trained->step_ = checkpoint.manifest().progress().step();
  RETURN_IF_ERROR(In(checkpoint.folder().string(), trained->Compile()));
  if (const int tables = trained->model().lookups.size(); tables > 0) {
    trained->tables_ =
        std::make_unique<Tables>(TableFeed(trained->model(), trained->saved_.form), RowBatch(/*shards=*/1, tables),
                                 SavedRows(std::move(checkpoint), trained->job().training().seed()));
  }
  return trained;
}

absl::Status TrainedModel::Compile() {
  ASSIGN_OR_RETURN(features_, Mapping::Allocate(kBatchRows * saved_.form.row_bytes));
  labels_.resize(kBatchRows * saved_.form.label_width);
  outputs_.resize(int64_t{kBatchRows} * model().outputs);
  rows_.resize(kBatchRows);
  std::iota(rows_.begin(), rows_.end(), 0);
  score_ = Score(ScoreSize(job().model()));
  saved_.form.count = kBatchRows;
  saved_.form.features = features_.data();
  saved_.form.labels = labels_.data();
  saved_.form.changes = true;
  device_ = NewCpuDevice(ThreadsFor(model()));
  ASSIGN_OR_RETURN(program_, device_->Compile(model().graph, saved_.form));
  return absl::OkStatus();
}

absl::StatusOr<Preprocessor> TrainedModel::PreprocessorFor(const proto::Source& source) const {
  proto::Preparation bound = preparation_;
  if (!NamesItsColumns(source) && NamesItsColumns(job().data().train())) {
    if (bound.label().has_column()) bound.mutable_label()->set_column(kLabelColumn);
    proto::InputSpec& spec = *bound.mutable_inputs(0)->mutable_spec();
    if (spec.has_image()) spec.mutable_image()->set_column(kFeaturesColumn);
    if (spec.has_array()) spec.mutable_array()->set_column(kFeaturesColumn);
  }
  if (source.has_images()) RETURN_IF_ERROR(TakeImageFiles(*bound.mutable_inputs(0)));
  return Preprocessor::Restore(bound, /*with_labels=*/pass_ == Pass::kEvaluation);
}

void TrainedModel::Add(absl::string_view features, std::span<const float> labels) {
  std::copy(features.begin(), features.end(), features_.data<char>(filled_ * saved_.form.row_bytes));
  std::ranges::copy(labels, labels_.begin() + filled_ * saved_.form.label_width);
  ++filled_;
}

absl::Status TrainedModel::LookUp(std::span<const uint32_t> examples) {
  RETURN_IF_ERROR(tables_->feed.List(examples, tables_->batch));
  ASSIGN_OR_RETURN(const float* rows, tables_->rows.Read(tables_->batch));
  tables_->feed.Pool(tables_->batch, {&rows, 1}, saved_.variables.data<float>());
  return absl::OkStatus();
}

absl::StatusOr<std::span<float>> TrainedModel::Run() {
  const int rows = std::exchange(filled_, 0);
  const Batch batch = {.examples = std::span(rows_).first(rows), .outputs = outputs_.data()};
  if (tables_) RETURN_IF_ERROR(LookUp(batch.examples));
  if (rows > 0) RETURN_IF_ERROR(program_->Run(batch, saved_.variables.data<float>(), nullptr, [](int64_t) {}, score_));
  return std::span(outputs_).first(int64_t{rows} * model().outputs);
}

}  // namespace halyard
