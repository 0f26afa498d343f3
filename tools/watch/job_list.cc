#include "tools/watch/job_list.h"

#include <algorithm>
#include <deque>
#include <map>

#include "tools/watch/job_status.h"

namespace halyard {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepest = 3;
// A data set of a million images may lie beside the jobs.
constexpr int kMostEntriesPerFolder = 10000;
constexpr int kMostEntries = 100000;

}  // namespace

Holdings Survey(const Path& root) {
  if (IsJobFolder(root)) return {{root}, {}};
  Holdings holdings;
  std::multimap<fs::file_time_type, Path, std::greater<>> by_time;
  std::error_code error;
  int entries = 0;
  for (std::deque<std::pair<Path, int>> queue = {{root, 1}}; !queue.empty() && entries < kMostEntries;
       queue.pop_front()) {
    const auto [folder, depth] = queue.front();
    const int limit = entries + kMostEntriesPerFolder;
    for (fs::directory_iterator entry(folder, error); entry != fs::end(entry) && ++entries < limit;
         entry.increment(error)) {
      const Path& path = entry->path();
      if (entry->is_symlink(error) || path.filename().string().starts_with('.')) continue;
      if (!entry->is_directory(error)) {
        if (path.extension() == ".json" && entry->is_regular_file(error)) holdings.json_files.push_back(path);
      } else if (IsJobFolder(path)) {
        by_time.emplace(fs::last_write_time(path, error), path);
      } else if (depth < kDeepest) {
        queue.emplace_back(path, depth + 1);
      }
    }
  }
  for (const auto& [time, path] : by_time) holdings.job_folders.push_back(path);
  std::ranges::sort(holdings.json_files);
  return holdings;
}

}  // namespace halyard
