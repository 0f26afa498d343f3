#include "tools/launch/ssh_role.h"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/console.h"
#include "base/process/subprocess.h"
#include "host/roles.h"

namespace halyard {
namespace {

constexpr size_t kMostOrderBytes = 64 << 20;

absl::StatusOr<std::string> ReadLine() {
  std::string line;
  char piece[1 << 16];
  while (!line.ends_with('\n')) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(STDIN_FILENO, piece, sizeof piece));
    if (count <= 0 || line.size() > kMostOrderBytes)
      return BadInput("this command is for `halyard launch ssh` to start");
    line.append(piece, count);
  }
  return line;
}

absl::StatusOr<Words> Prepare(std::vector<Descriptor>& files) {
  ASSIGN_OR_RETURN(const std::string line, ReadLine());
  ASSIGN_OR_RETURN(RoleOrders orders, RoleOrders::Parse(line));
  for (const auto& [name, value] : orders.environment) setenv(name.c_str(), value.c_str(), /*replace=*/1);
  std::error_code absent;
  std::filesystem::current_path(orders.folder, absent);
  for (const auto& [flag, content] : orders.files) {
    ASSIGN_OR_RETURN(files.emplace_back(), MemoryFile(content));
    // By its pid, so that this user's `halyard status` can read the credential too.
    orders.words.push_back(absl::StrCat("--", flag, "=/proc/", getpid(), "/fd/", files.back().get()));
  }
  return orders.words;
}

}  // namespace

std::string RoleOrders::Text() const {
  return JsonText({{"words", words}, {"files", files}, {"environment", environment}, {"folder", folder}}) + "\n";
}

absl::StatusOr<RoleOrders> RoleOrders::Parse(absl::string_view text) {
  ASSIGN_OR_RETURN(const Json json, ParseJson(text));
  try {
    RoleOrders orders;
    json.at("words").get_to(orders.words);
    json.at("files").get_to(orders.files);
    json.at("environment").get_to(orders.environment);
    json.at("folder").get_to(orders.folder);
    return orders;
  } catch (const Json::exception&) {
    return BadInput("these orders are not from this version of `halyard launch ssh`");
  }
}

int SshRoleCommand() {
  std::vector<Descriptor> files;
  const absl::StatusOr<Words> words = Prepare(files);
  if (!words.ok()) return Conclude(words.status());
  Say(kSshRoleGreeting);
  std::thread([] {
    char ignored = 0;
    while (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &ignored, 1)) > 0) {
    }
    kill(getpid(), SIGTERM);
  }).detach();
  return RunCommand(*words);
}

}  // namespace halyard
