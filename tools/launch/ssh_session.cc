#include "tools/launch/ssh_session.h"

#include <sys/socket.h>

#include "absl/strings/strip.h"
#include "base/console.h"
#include "tools/launch/ssh_role.h"

namespace halyard {
namespace {

constexpr size_t kLongestLine = 1 << 16;

// Returns the child's end.
absl::StatusOr<Descriptor> Connect(Descriptor& own) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) return SystemFailure("cannot start ssh");
  own = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SshSession>> SshSession::Start(Words command, std::string orders, std::string prefix) {
  auto session = std::make_unique<SshSession>();
  session->prefix_ = std::move(prefix);
  session->unsent_ = std::move(orders);
  ASSIGN_OR_RETURN(const Descriptor input, Connect(session->input_));
  ASSIGN_OR_RETURN(const Descriptor output, Connect(session->output_.pipe));
  ASSIGN_OR_RETURN(const Descriptor errors, Connect(session->errors_.pipe));
  absl::StatusOr<std::unique_ptr<Subprocess>> ssh = Subprocess::Start({std::move(command)}, input, output, errors);
  RETURN_IF_ERROR(AsBadInput(ssh.status()));
  session->ssh_ = *std::move(ssh);
  return session;
}

void SshSession::Show(Output& output, void (*print)(absl::string_view), bool last) {
  const auto end_line = [&] {
    // A login script may have printed before it, and left its line open.
    if (!greeted_ && output.line.ends_with(kSshRoleGreeting)) {
      greeted_ = true;
    } else {
      print(absl::StrCat(prefix_, absl::StripSuffix(output.line, "\r")));
    }
    output.line.clear();
  };
  char piece[1 << 12];
  for (ssize_t count = 0; (count = recv(output.pipe.get(), piece, sizeof piece, MSG_DONTWAIT)) > 0;) {
    for (const char c : absl::string_view(piece, count)) {
      if (c != '\n') output.line += c;
      if (c == '\n' || output.line.size() >= kLongestLine) end_line();
    }
  }
  if (last && !output.line.empty()) end_line();
}

std::optional<int> SshSession::Pump() {
  if (!unsent_.empty() && input_.valid()) {
    unsent_.erase(
        0, std::max<ssize_t>(0, send(input_.get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
  }
  const std::optional<int> status = ssh_->Poll();
  Show(output_, Say, status.has_value());
  Show(errors_, Warn, status.has_value());
  return status;
}

}  // namespace halyard
