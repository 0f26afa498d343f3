#pragma once

#include <memory>
#include <optional>

#include "chief/saved_model.h"
#include "data/preprocessor.h"
#include "host/arguments.h"
#include "nn/backend/device.h"
#include "tensor/memory.h"
#include "tools/tables/saved_rows.h"
#include "worker/table_feed.h"

namespace halyard {

// A checkpoint's model, ready to run on this machine's cores, a batch at a time.
class TrainedModel {
 public:
  // The first of `arguments` is a job folder or a checkpoint, and --checkpoint picks from a folder.
  static absl::StatusOr<std::unique_ptr<TrainedModel>> Open(const Arguments& arguments, Pass pass);

  const proto::Job& job() const { return saved_.job; }
  const proto::Preparation& preparation() const { return preparation_; }
  const Model& model() const { return saved_.model; }
  const Path& checkpoint_folder() const { return checkpoint_folder_; }
  int64_t step() const { return step_; }

  // The training run's own, bound to the columns that `source` has. Image files are resized to fit the model.
  absl::StatusOr<Preprocessor> PreprocessorFor(const proto::Source& source) const;

  // Adds an example to the batch, which must not be full.
  void Add(absl::string_view features, std::span<const float> labels);
  bool full() const { return filled_ == kBatchRows; }

  // Empties the batch. For Pass::kPrediction it returns a row of model().outputs values for each example; for
  // Pass::kEvaluation it adds to score().
  absl::StatusOr<std::span<float>> Run();
  const Score& score() const { return score_; }

  // As in a training run's evaluation on a CPU.
  static constexpr int kBatchRows = 64;

 private:
  TrainedModel() = default;

  absl::Status Compile();
  absl::Status LookUp(std::span<const uint32_t> examples);

  Pass pass_ = Pass::kPrediction;
  // Its form points at the batch below.
  SavedModel saved_;
  proto::Preparation preparation_;
  Path checkpoint_folder_;
  int64_t step_ = 0;
  Mapping features_;
  std::vector<float> labels_;
  std::vector<float> outputs_;
  std::vector<uint32_t> rows_;
  int filled_ = 0;
  Score score_;
  // For a model with tables.
  struct Tables {
    TableFeed feed;
    RowBatch batch;
    SavedRows rows;
  };
  std::unique_ptr<Tables> tables_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Program> program_;
};

}  // namespace halyard
