#include "chief/web/page.h"

#include "absl/strings/str_replace.h"
#include "base/hash.h"
#include "chief/web/assets.h"
#include "chief/web/job_view.h"

namespace halyard {

std::string Page(const Json& boot) {
  // Users' text is only in the JSON, where no "<" is left to end the element. Should any of it still become markup, it
  // lacks the nonce, and can neither run nor load anything.
  const std::string nonce = UniqueId();
  return absl::StrCat(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; base-uri 'none'; form-action 'none'; )",
                      "img-src data:; connect-src 'self'; style-src 'nonce-", nonce, "'; script-src 'nonce-", nonce,
                      R"('">
<link rel="icon" href="data:,">
<title>Halyard</title>
<style nonce=")",
                      nonce, "\">\n", kStyleText, R"(</style>
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="boot">)",
                      absl::StrReplaceAll(JsonText(boot), {{"<", "\\u003c"}}), "</script>\n<script nonce=\"", nonce,
                      "\">\n", kChartLibraryText, "\n</script>\n<script nonce=\"", nonce, "\">\n", kScriptText,
                      "</script>\n</body>\n</html>\n");
}

absl::Status WriteReport(const Path& job_folder, const Path& file) {
  ASSIGN_OR_RETURN(Json view, JobView(job_folder));
  return ReplaceFile(file, Page({{"mode", "report"}, {"view", std::move(view)}}), Durability::kProcessCrash);
}

}  // namespace halyard
