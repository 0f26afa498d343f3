#pragma once

#include "nn/model.h"
#include "proto/job.pb.h"
#include "storage/checkpoint.h"
#include "tensor/memory.h"

namespace halyard {

// A job's model with the variables of one of its checkpoints, apart from any tables. It needs none of the job's data.
struct SavedModel {
  // For batches of so many rows. Bad input if the checkpoint is not of the model in the folder's job.json.
  static absl::StatusOr<SavedModel> Read(const Path& job_folder, const Checkpoint& checkpoint, int rows, Pass pass);

  proto::Job job;
  // What the model takes, with no examples yet.
  Examples form;
  Model model;
  Mapping variables;
};

// The bytes of an ONNX file. An error if the model has no such form.
absl::StatusOr<std::string> OnnxModelOf(const Path& job_folder, const Checkpoint& checkpoint);

}  // namespace halyard
