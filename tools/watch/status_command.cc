#include "base/console.h"
#include "chief/watch/chief_line.h"
#include "storage/remote/local_copy.h"
#include "tools/watch/commands.h"
#include "tools/watch/job_list.h"
#include "tools/watch/job_status.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard status [DIR | --cluster=FILE] [--json] [--credential=FILE | --insecure]

Shows each role of a job, its progress and whom it waits for. DIR is a job folder, or holds some; default: the current
folder. With --cluster it asks that file's chief, and needs no job folder.

example: halyard status runs/first)";

const Json& StatusRequest() {
  static const auto* const request = new Json{{"ask", "status"}};
  return *request;
}

void ApplySecurity(const Arguments& arguments, ChiefCard& chief) {
  if (arguments.Has("insecure")) chief.credential_file.clear();
  if (arguments.Has("credential")) chief.credential_file = *arguments.File("credential");
}

absl::StatusOr<Json> StatusOfCluster(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const proto::Cluster cluster, LoadCluster(*arguments.File("cluster")));
  ChiefCard chief = {.credential_file = DefaultCredentialFile()};
  ASSIGN_OR_RETURN(chief.address, AddressOf(cluster, {Role::kChief, 0}));
  if (chief.address.port == 0) return BadInput("this cluster's chief takes any free port; give its job folder instead");
  ApplySecurity(arguments, chief);
  return AskChief(chief, StatusRequest());
}

absl::StatusOr<Json> StatusOfFolder(const Path& folder, const Arguments& arguments) {
  absl::StatusOr<ChiefCard> chief = ChiefCard::Read(folder);
  if (chief.ok()) {
    // The chief's path to its credential may be no path here.
    if (!chief->credential_file.empty() && !Exists(chief->credential_file))
      chief->credential_file = DefaultCredentialFile();
    ApplySecurity(arguments, *chief);
  }
  absl::StatusOr<Json> status = chief.ok() ? AskChief(*chief, StatusRequest()) : chief.status();
  if (!absl::IsUnavailable(status.status())) return status;
  if (chief.ok()) Warn(absl::StrCat("note: cannot reach ", status.status().message()));
  return StatusAtRest(folder);
}

// Those that may be running or, if none is, the latest.
absl::StatusOr<std::vector<Path>> FoldersMeant(const Path& name) {
  ASSIGN_OR_RETURN(const Path path, LocalJobFolder(name, FolderPart::kRecords));
  if (IsJobFolder(path)) return std::vector{path};
  if (!Exists(path)) return BadInput(path.string(), " does not exist");
  std::vector<Path> folders = Survey(path).job_folders;
  if (folders.empty()) return BadInput(path.string(), " is not a job folder, and holds none");
  const Path latest = folders[0];
  std::erase_if(folders, [](const Path& folder) { return !ChiefCard::Read(folder).ok(); });
  return folders.empty() ? std::vector{latest} : folders;
}

absl::Status Show(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments,
                   Arguments::Parse(words, {"cluster", "credential", "job_dir"}, {"json", "insecure"}));
  if (arguments.rest().size() + arguments.Has("cluster") + arguments.Has("job_dir") > 1) {
    return BadInput("give one folder, or --cluster\n", kHelp);
  }
  const auto print = [&](const absl::StatusOr<Json>& status) {
    if (status.ok()) Say(arguments.Has("json") ? JsonText(*status) : StatusText(*status));
    return status.status();
  };
  if (arguments.Has("cluster")) return print(StatusOfCluster(arguments));
  const std::string path = arguments.rest().empty() ? arguments.Text("job_dir").value_or(".") : arguments.rest()[0];
  ASSIGN_OR_RETURN(const std::vector<Path> folders, FoldersMeant(Resolve(CallerFolder(), path)));
  absl::Status outcome;
  for (const Path& folder : folders) {
    if (folder != folders[0] && !arguments.Has("json")) Say("");
    outcome.Update(In(folder.string(), print(StatusOfFolder(folder, arguments))));
  }
  return outcome;
}

}  // namespace

int StatusCommand(const Words& words) { return AsksForHelp(words) ? Help(kHelp) : Conclude(Show(words)); }

}  // namespace halyard
