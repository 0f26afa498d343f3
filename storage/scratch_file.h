// Room on this machine's disk for what does not fit its memory.
#pragma once

#include "base/files.h"

namespace halyard {

// $TMPDIR, or else /var/tmp, since /tmp is often memory itself.
Path ScratchDisk();

// It has no name, so no crash leaves it behind.
absl::StatusOr<Descriptor> NewScratchFile();

}  // namespace halyard
