#include "base/testing.h"

#include "base/hash.h"

namespace halyard {

Path ScratchFolder() {
  Path folder = Path(testing::TempDir()) / UniqueId().substr(0, 12);
  EXPECT_OK(MakeFolders(folder));
  return folder;
}

Path WriteTestFile(const Path& path, absl::string_view bytes) {
  EXPECT_OK(MakeFolders(path.parent_path()));
  EXPECT_OK(ReplaceFile(path, bytes, Durability::kProcessCrash));
  return path;
}

std::string ReadTestFile(const Path& path) { return ReadFile(path, int64_t{1} << 30).value(); }

}  // namespace halyard
