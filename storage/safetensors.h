#pragma once

#include "storage/weights.h"

namespace halyard {

// Writes a checkpoint's variables, without optimizer state, under their own names. The file appears whole or not at
// all.
absl::Status ExportSafetensors(const Checkpoint& checkpoint, const Path& file);

// Checks the header; values are read on demand, from F32, F64, F16 or BF16. Errors count as bad input.
absl::StatusOr<std::unique_ptr<Weights>> OpenSafetensors(const Path& file);

}  // namespace halyard
