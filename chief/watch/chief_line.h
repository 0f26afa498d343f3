// How `halyard status` and `halyard serve` talk to a running chief: one JSON request and its answer, on the chief's own
// port and with the cluster's credential. Watch::Answer has the requests.
#pragma once

#include <optional>

#include "base/json.h"
#include "rpc/stream.h"

namespace halyard {

// A job folder's chief.json, which is there while a chief runs or after it was killed.
struct ChiefCard {
  static absl::StatusOr<ChiefCard> Read(const Path& job_folder);
  absl::Status Write(const Path& job_folder) const;
  static absl::Status Remove(const Path& job_folder);

  Address address;
  std::string host;
  // Empty for whichever chief has that address.
  std::string incarnation;
  // Empty under --insecure.
  Path credential_file;
};

// kUnavailable if that chief is gone, and kDeadlineExceeded if it stays silent for a few seconds.
absl::StatusOr<Json> AskChief(const ChiefCard& chief, const Json& request);

absl::Status AnswerCaller(Stream& stream, const std::string& incarnation,
                          const std::function<absl::StatusOr<Json>(const Json&)>& answer);

}  // namespace halyard
