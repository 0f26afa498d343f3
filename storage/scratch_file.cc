#include "storage/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

namespace halyard {

Path ScratchDisk() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

absl::StatusOr<Descriptor> NewScratchFile() {
  std::string name = ScratchDisk() / "halyard-scratch-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file.valid()) return SystemFailure("cannot create a file");
  unlink(name.c_str());
  return file;
}

}  // namespace halyard
