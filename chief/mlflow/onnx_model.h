#pragma once

#include "storage/checkpoint.h"

namespace halyard {

// The bytes of an ONNX file, of a checkpoint of the job in that folder. An error if the model has no such form.
absl::StatusOr<std::string> OnnxModelOf(const Path& job_folder, const Checkpoint& checkpoint);

}  // namespace halyard
