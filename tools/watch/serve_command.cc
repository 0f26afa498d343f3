#include <csignal>

#include "base/clock.h"
#include "chief/interrupt.h"
#include "host/watch_flags.h"
#include "tools/watch/commands.h"
#include "tools/watch/job_server.h"

namespace halyard {
namespace {

constexpr char kHelp[] =
    R"(usage: halyard serve [DIR] [--port=[HOST:]PORT] [--cluster=FILE] [--credential=FILE] [--mlflow=URI]

Serves a page that lists the jobs below DIR, shows each, and starts a study of any job file there from a form. It listens
on loopback unless given a host, and prints its address with a token. The other flags go to the studies that it starts,
which run on when it ends.

example: halyard serve . --port=8080)";

absl::Status Serve(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, {"port", "cluster", "credential", "mlflow"}));
  if (arguments.rest().size() > 1) return BadInput("give one folder\n", kHelp);
  const Path given = Resolve(CallerFolder(), arguments.rest().empty() ? "." : arguments.rest()[0]);
  std::error_code error;
  const Path root = std::filesystem::canonical(given, error);
  if (error || !std::filesystem::is_directory(root, error)) return BadInput(given.string(), " is not a folder");
  if (arguments.Has("cluster")) RETURN_IF_ERROR(LoadCluster(*arguments.File("cluster")).status());
  RETURN_IF_ERROR(WatchOptionsFrom(arguments).status());
  Words run_flags;
  for (const char* flag : {"cluster", "credential", "mlflow"}) {
    if (arguments.Has(flag)) run_flags.push_back(absl::StrCat("--", flag, "=", *arguments.Text(flag)));
  }
  ASSIGN_OR_RETURN(const std::optional<Address> address, ListenAddress(arguments, "port"));
  std::signal(SIGPIPE, SIG_IGN);
  CatchInterrupts();
  JobServer jobs(root, run_flags);
  ASSIGN_OR_RETURN(const std::unique_ptr<HttpServer> server,
                   StartDashboard(address.value_or(Address{"127.0.0.1", 0}), jobs.Source()));
  while (CheckInterrupt().ok()) SleepSeconds(0.1);
  return absl::OkStatus();
}

}  // namespace

int ServeCommand(const Words& words) { return AsksForHelp(words) ? Help(kHelp) : Conclude(Serve(words)); }

}  // namespace halyard
