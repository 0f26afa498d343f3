#include "base/console.h"
#include "base/text.h"
#include "host/roles.h"
#include "rpc/credential.h"
#include "tools/check_command.h"
#include "tools/checkpoint_commands.h"
#include "tools/evaluate_command.h"
#include "tools/predict_command.h"
#include "tools/study_commands.h"
#include "tools/watch/commands.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard COMMAND [--help]

  run                  train or tune a job, here or as the role that TF_CONFIG names
  check                validate a job and print its layers, shards and memory
  predict              write a trained model's predictions for a table or images
  evaluate             print a trained model's loss and metrics on labelled data
  chief, ps, worker    one role of a cluster
  ckpt                 list, show, verify, diff or export checkpoints
  study                show or export a study's trials
  status               show each role of a job, its progress and whom it waits for
  report               write a job's report.html as of now
  serve                list a folder's jobs in a browser, and start studies from a form
  credential new       create the file that admits a cluster's roles

example: halyard run --job=examples/fashion_mlp.json)";

constexpr char kCredentialHelp[] = R"(usage: halyard credential new [--credential=FILE]

Creates a cluster's credential ahead of its first job. Copy the file to every host.

example: halyard credential new --credential=cluster.pem)";

absl::Status NewCredential(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, {"credential"}));
  if (arguments.rest() != Words{"new"}) return BadInput("the only credential command is \"credential new\"");
  const Path file = arguments.File("credential").value_or(DefaultCredentialFile());
  if (Exists(file)) return BadInput(file.string(), " exists; remove it first to replace it");
  RETURN_IF_ERROR(CreateCredentialFile(file));
  Say("wrote " + file.string());
  return absl::OkStatus();
}

int Main(const std::string& command, const Words& words) {
  if (command == "run") return RunCommand(words);
  if (command == "check") return CheckCommand(words);
  if (command == "predict") return PredictCommand(words);
  if (command == "evaluate") return EvaluateCommand(words);
  if (command == "chief") return ChiefCommand(words);
  if (command == "ps") return HostCommand(Role::kPs, words);
  if (command == "worker") return HostCommand(Role::kWorker, words);
  if (command == "ckpt") return CheckpointCommand(words);
  if (command == "study") return StudyCommand(words);
  if (command == "status") return StatusCommand(words);
  if (command == "report") return ReportCommand(words);
  if (command == "serve") return ServeCommand(words);
  if (command == "credential") return AsksForHelp(words) ? Help(kCredentialHelp) : Conclude(NewCredential(words));
  if (command == "help" || AsksForHelp({command})) return Help(kHelp);
  return Conclude(BadInput("unknown command \"", command, "\"; ",
                           SpellingHint(command, {"run", "check", "predict", "evaluate", "chief", "ps", "worker",
                                                  "ckpt", "study", "status", "report", "serve", "credential"})));
}

}  // namespace
}  // namespace halyard

int main(int argc, char** argv) {
  if (argc < 2) return halyard::Conclude(halyard::BadInput("give a command\n", halyard::kHelp));
  return halyard::Main(argv[1], {argv + 2, argv + argc});
}
