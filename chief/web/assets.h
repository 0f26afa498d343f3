// The page's files, which the build embeds.
#pragma once

namespace halyard {

extern const char kChartLibraryText[];
extern const char kScriptText[];
extern const char kStyleText[];

}  // namespace halyard
