#include "base/status.h"

#include <cerrno>
#include <system_error>

namespace halyard {

absl::Status SystemFailure(absl::string_view action) {
  return Failure(action, ": ", std::generic_category().message(errno));
}

int ExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace halyard
