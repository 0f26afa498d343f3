#include "base/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace halyard {
namespace {

std::string Printable(absl::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (absl::ascii_iscntrl(c) && c != '\n') c = '?';
  }
  return result;
}

class Console {
 public:
  void Print(FILE* stream, absl::string_view text) {
    const std::lock_guard lock(mutex_);
    EraseStatus();
    std::fprintf(stream, "%s\n", Printable(text).c_str());
    std::fflush(stream);
    DrawStatus();
  }

  void SetStatus(absl::string_view text) {
    winsize window{};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    const std::lock_guard lock(mutex_);
    EraseStatus();
    status_ = absl::StrSplit(Printable(text), '\n', absl::SkipEmpty());
    // Erasing counts lines, so none may wrap or scroll away.
    if (window.ws_row > 1 && status_.size() >= window.ws_row) status_.resize(window.ws_row - 1);
    for (std::string& line : status_) line = line.substr(0, window.ws_col > 1 ? window.ws_col - 1 : 79);
    DrawStatus();
  }

 private:
  void EraseStatus() {
    if (!status_.empty()) std::printf("\r\033[%zuA\033[J", status_.size());
    std::fflush(stdout);
  }

  void DrawStatus() {
    for (const std::string& line : status_) std::puts(line.c_str());
    std::fflush(stdout);
  }

  std::mutex mutex_;
  std::vector<std::string> status_;
};

Console& TheConsole() {
  static auto* const console = new Console;
  return *console;
}

}  // namespace

void Say(absl::string_view text) { TheConsole().Print(stdout, text); }

void Warn(absl::string_view text) { TheConsole().Print(stderr, text); }

bool OutputIsTerminal() { return isatty(STDOUT_FILENO) == 1; }

void ShowStatusLines(absl::string_view text) {
  if (OutputIsTerminal()) TheConsole().SetStatus(text);
}

}  // namespace halyard
