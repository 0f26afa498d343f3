#pragma once

#include "storage/weights.h"

namespace halyard {

// Writes a checkpoint's variables, without optimizer state, under their own names; or `only` one of them. A table is a
// matrix, with a Key's id() and tag for each row in <name>:ids and <name>:tags. The file appears whole or not at all.
absl::Status ExportSafetensors(const Checkpoint& checkpoint, const Path& file, std::optional<int> only = std::nullopt);

// Checks the header; values are read on demand, from F32, F64, F16 or BF16. Errors count as bad input.
absl::StatusOr<std::unique_ptr<Weights>> OpenSafetensors(const Path& file);

}  // namespace halyard
