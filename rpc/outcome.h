// Statuses, as they travel between the chief and its hosts.
#pragma once

#include "base/status.h"
#include "proto/control.pb.h"

namespace halyard {

inline proto::Outcome ToOutcome(const absl::Status& status) {
  proto::Outcome outcome;
  outcome.set_code(status.raw_code());
  outcome.set_message(std::string(status.message()));
  return outcome;
}

inline absl::Status FromOutcome(const proto::Outcome& outcome) {
  if (outcome.code() < 0 || outcome.code() > static_cast<int>(absl::StatusCode::kUnauthenticated))
    return Failure(outcome.message());
  return {static_cast<absl::StatusCode>(outcome.code()), outcome.message()};
}

}  // namespace halyard
