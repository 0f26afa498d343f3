#pragma once

#include "storage/checkpoint.h"

namespace halyard {

// Writes a checkpoint's variables, without optimizer state, under their own names. The file appears whole or not at
// all.
absl::Status ExportSafetensors(const Checkpoint& checkpoint, const Path& file);

}  // namespace halyard
