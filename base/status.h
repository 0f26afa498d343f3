// Error propagation. kInvalidArgument means bad input from the user and exits 2; kUnavailable means a lost peer,
// which a run may recover from; any other code fails the run.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#define RETURN_IF_ERROR(expression)                                         \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

#define HALYARD_JOIN_TOKENS(a, b) a##b
#define HALYARD_JOIN(a, b) HALYARD_JOIN_TOKENS(a, b)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define HALYARD_ASSIGN_OR_RETURN(holder, target, expression) \
  auto holder = (expression);                                \
  if (!holder.ok()) return holder.status();                  \
  target = *std::move(holder)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, expression) \
  HALYARD_ASSIGN_OR_RETURN(HALYARD_JOIN(status_or_, __COUNTER__), target, expression)

namespace halyard {

template <typename... Parts>
absl::Status BadInput(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Failure(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

template <typename... Parts>
absl::Status Lost(const Parts&... parts) {
  return absl::UnavailableError(absl::StrCat(parts...));
}

// Training itself went wrong. It would again, but other trials of the study need not.
template <typename... Parts>
absl::Status Diverged(const Parts&... parts) {
  return absl::OutOfRangeError(absl::StrCat(parts...));
}

// Puts "<where>: " before an error's message.
inline absl::Status In(absl::string_view where, const absl::Status& status) {
  return status.ok() ? status : absl::Status(status.code(), absl::StrCat(where, ": ", status.message()));
}

template <typename T>
absl::StatusOr<T> In(absl::string_view where, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return In(where, result.status());
}

// Blames an error on what the user gave, such as a file that cannot be opened.
inline absl::Status AsBadInput(const absl::Status& status) {
  return status.ok() ? status : absl::InvalidArgumentError(status.message());
}

// "<action>: <what errno says>"
absl::Status SystemFailure(absl::string_view action);

int ExitStatus(const absl::Status& status);

}  // namespace halyard
