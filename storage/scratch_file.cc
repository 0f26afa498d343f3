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
  if (Descriptor file(open(ScratchDisk().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600)); file.valid()) return file;
  // NFS has no such files. There one has a name for a moment, and a kill in that moment leaves it behind, empty.
  std::string name = ScratchDisk() / "halyard-scratch-XXXXXX";
  Descriptor file(mkostemp(name.data(), O_CLOEXEC));
  if (!file.valid()) return SystemFailure("cannot create a file");
  unlink(name.c_str());
  return file;
}

}  // namespace halyard
