#include "tools/launch/launch_command.h"

#include "base/text.h"
#include "tools/launch/kubernetes.h"
#include "tools/launch/ssh.h"
#include "tools/launch/ssh_role.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard launch kubernetes ...   prints the manifests that run a job on Kubernetes
       halyard launch ssh ...          starts a cluster file's roles on their hosts

Each has its own --help. Under Slurm or MPI, start `halyard run` with srun or mpirun instead.

example: halyard launch ssh --cluster=hosts.json --job=job.json)";

}  // namespace

int LaunchCommand(const Words& words) {
  if (words.empty()) return Conclude(BadInput("launch needs a command\n", kHelp));
  const Words rest(words.begin() + 1, words.end());
  if (words[0] == "kubernetes") return KubernetesCommand(rest);
  if (words[0] == "ssh") return SshCommand(rest);
  if (AsksForHelp(words)) return Help(kHelp);
  if (words[0] == kSshRoleWord) return SshRoleCommand();
  return Conclude(
      BadInput("unknown command \"launch ", words[0], "\"; ", SpellingHint(words[0], {"kubernetes", "ssh"})));
}

}  // namespace halyard
