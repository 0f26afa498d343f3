// What a process prints. Any thread may call. Control characters in the text are not passed to the terminal.
#pragma once

#include "absl/strings/string_view.h"

namespace halyard {

// A line of results or news, on standard output.
void Say(absl::string_view text);

// A line about a wait, a loss or an error, on standard error.
void Warn(absl::string_view text);

bool OutputIsTerminal();

// On a terminal, keeps `text` below all other output until the next call. Empty text removes it.
void ShowStatusLines(absl::string_view text);

}  // namespace halyard
