// The far end of `halyard launch ssh`. Everything comes on standard input, so that no shell reads it, `ps` does not
// show it, and the credential never lies on the host's disk. The end of that input is a SIGTERM.
#pragma once

#include <map>

#include "base/json.h"
#include "host/arguments.h"

namespace halyard {

inline constexpr char kSshRoleWord[] = "role";

// It prints this line once it has its orders.
inline constexpr char kSshRoleGreeting[] = "halyard launch role: started";

struct RoleOrders {
  // One line.
  std::string Text() const;
  static absl::StatusOr<RoleOrders> Parse(absl::string_view text);

  // For `halyard run`.
  Words words;
  // The content of the file that each of these flags is to name.
  std::map<std::string, std::string> files;
  std::map<std::string, std::string> environment;
  // Where to run, if the host has that folder.
  std::string folder;
};

// Returns the role's exit status.
int SshRoleCommand();

}  // namespace halyard
