// Names of files in remote storage: URLs such as s3://bucket/path, and rclone's remote:path and :backend,options:path.
// Resolve in base/files.h keeps them as they are, unless there is a local file of that name.
#pragma once

#include <string_view>

namespace halyard {

// Of "s3://" or "remote:". It is 0 for a local name.
size_t RemotePrefixLength(std::string_view name);

inline bool IsRemote(std::string_view name) { return RemotePrefixLength(name) > 0; }

}  // namespace halyard
