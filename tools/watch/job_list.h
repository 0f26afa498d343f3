#pragma once

#include <vector>

#include "base/files.h"

namespace halyard {

// What a folder holds, three levels deep. It follows no links, and does not look into hidden folders or jobs' own.
struct Holdings {
  // The one that changed last comes first.
  std::vector<Path> job_folders;
  // Any JSON files, by name.
  std::vector<Path> json_files;
};

Holdings Survey(const Path& root);

}  // namespace halyard
