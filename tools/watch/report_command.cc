#include "base/console.h"
#include "chief/web/page.h"
#include "storage/remote/local_copy.h"
#include "tools/watch/commands.h"

namespace halyard {
namespace {

constexpr char kHelp[] = R"(usage: halyard report DIR [--out=FILE]

Writes a job folder's report.html as of now. A job does that itself when it ends, but not for its trials.

example: halyard report runs/study/trials/3 --out=trial3.html)";

absl::Status Report(const Words& words) {
  ASSIGN_OR_RETURN(const Arguments arguments, Arguments::Parse(words, {"out"}));
  if (arguments.rest().size() != 1) return BadInput("give one job folder\n", kHelp);
  const Path name = Resolve(CallerFolder(), arguments.rest()[0]);
  ASSIGN_OR_RETURN(const Path folder, LocalJobFolder(name, FolderPart::kRecords));
  if (folder != name && !arguments.Has("out")) return BadInput("for a remote folder, give --out=FILE.html");
  if (!Exists(folder / "folder.json")) {
    return BadInput(folder.string(), Exists(folder) ? " is not a job folder" : " does not exist");
  }
  const Path out = arguments.File("out").value_or(folder / kReportFile);
  if (out != folder / kReportFile && Exists(out)) {
    return BadInput(out.string(), " exists; remove it first, or choose another --out");
  }
  RETURN_IF_ERROR(WriteReport(folder, out));
  Say("wrote " + out.string());
  return absl::OkStatus();
}

}  // namespace

int ReportCommand(const Words& words) { return AsksForHelp(words) ? Help(kHelp) : Conclude(Report(words)); }

}  // namespace halyard
