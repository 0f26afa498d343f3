// The one page that is report.html, the dashboard and `halyard serve`. Its sources are in assets/.
#pragma once

#include "base/json.h"

namespace halyard {

inline constexpr char kReportFile[] = "report.html";

// It loads nothing else. `boot` has its "mode", which is "report", "live" or "serve", and for a report the "view".
std::string Page(const Json& boot);

absl::Status WriteReport(const Path& job_folder, const Path& file);

}  // namespace halyard
