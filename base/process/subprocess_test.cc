#include "base/process/subprocess.h"

#include <sys/wait.h>

#include <csignal>

#include "base/testing.h"

namespace halyard {
namespace {

int EndOfShell(const std::string& script, Invocation::Kind kind, int inherited = -1) {
  return Subprocess::Start({.words = {"bash", "-c", script}, .kind = kind, .inherited = inherited}, {}, {}, {})
      .value()
      ->Wait();
}

TEST(Subprocess, OnlyAServantOutlivesASignalToStop) {
  const std::string script = "kill -TERM $$; exit 3";
  EXPECT_EQ(EndOfShell(script, Invocation::Kind::kOther), W_EXITCODE(0, SIGTERM));
  EXPECT_EQ(EndOfShell(script, Invocation::Kind::kServant), W_EXITCODE(3, 0));
}

TEST(Subprocess, InheritsADescriptorOnlyIfAskedTo) {
  const Descriptor file = MemoryFile("").value();
  const std::string script = absl::StrCat("test -e /proc/$$/fd/", file.get());
  EXPECT_EQ(EndOfShell(script, Invocation::Kind::kOther), W_EXITCODE(1, 0));
  EXPECT_EQ(EndOfShell(script, Invocation::Kind::kOther, file.get()), 0);
}

}  // namespace
}  // namespace halyard
