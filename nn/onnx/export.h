#pragma once

#include <map>
#include <string>

#include "base/status.h"
#include "proto/model.pb.h"
#include "tensor/examples.h"

namespace halyard {

// The bytes of an ONNX file that predicts as the model does, for batches of any size. Its inputs are those of `form`.
// Its output is named "probabilities" after a cross-entropy, also one from logits, and otherwise "outputs".
// `variables` is a flat buffer in the model's layout.
absl::StatusOr<std::string> ExportOnnx(const proto::Model& spec, const Examples& form, const float* variables,
                                       const std::map<std::string, std::string>& metadata = {});

}  // namespace halyard
