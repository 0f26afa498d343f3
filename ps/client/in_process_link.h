// Apart from the other transports, so that a process that holds no shards carries none of their code.
#pragma once

#include "ps/client/link.h"
#include "ps/shard_server.h"

namespace halyard {

absl::StatusOr<std::unique_ptr<Link>> LinkInProcess(const LinkEnd& end, ShardServer& server);

}  // namespace halyard
