#include "base/console.h"
#include "base/text.h"
#include "host/roles.h"
#include "rpc/credential.h"
#include "tools/check_command.h"
#include "tools/checkpoint_commands.h"
#include "tools/evaluate_command.h"
#include "tools/launch/launch_command.h"
#include "tools/predict_command.h"
#include "tools/study_commands.h"
#include "tools/watch/commands.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard COMMAND [--help]
       halyard --version

  run                  train or tune a job, here or as one role under TF_CONFIG, srun or mpirun
  check                validate a job and print its layers, shards and memory
  predict              write a trained model's predictions for a table or images
  evaluate             print a trained model's loss and metrics on labelled data
  chief, ps, worker    one role of a cluster; so is evaluator
  launch               run a job on Kubernetes, or on hosts over ssh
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

int CredentialCommand(const Words& words) {
  return AsksForHelp(words) ? Help(kCredentialHelp) : Conclude(NewCredential(words));
}

int Main(const std::string& command, const Words& words) {
  const std::map<std::string, std::function<int(const Words&)>> commands = {
      {"run", RunCommand},
      {"check", CheckCommand},
      {"predict", PredictCommand},
      {"evaluate", EvaluateCommand},
      {"chief", ChiefCommand},
      {"ps", std::bind_front(HostCommand, Role::kPs)},
      {"worker", std::bind_front(HostCommand, Role::kWorker)},
      {"evaluator", std::bind_front(HostCommand, Role::kEvaluator)},
      {"launch", LaunchCommand},
      {"ckpt", CheckpointCommand},
      {"study", StudyCommand},
      {"status", StatusCommand},
      {"report", ReportCommand},
      {"serve", ServeCommand},
      {"credential", CredentialCommand},
  };
  if (commands.contains(command)) return commands.at(command)(words);
  if (command == "--version" || command == "version") return Help("halyard " HALYARD_VERSION);
  if (command == "help" && !words.empty() && commands.contains(words[0])) {
    Words asked(words.begin() + 1, words.end());
    asked.emplace_back("--help");
    return commands.at(words[0])(asked);
  }
  if (command == "help" || AsksForHelp({command})) return Help(kHelp);
  Words names;
  for (const auto& [name, run] : commands) names.push_back(name);
  return Conclude(BadInput("unknown command \"", command, "\"; ", SpellingHint(command, names)));
}

}  // namespace
}  // namespace halyard

int main(int argc, char** argv) {
  if (argc < 2) return halyard::Conclude(halyard::BadInput("give a command\n", halyard::kHelp));
  return halyard::Main(argv[1], {argv + 2, argv + argc});
}
