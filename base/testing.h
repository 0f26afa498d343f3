// Assertions and scratch space for tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "base/files.h"
#include "base/status.h"

#define ASSERT_OK(expression) ASSERT_EQ(::halyard::StatusOf(expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(::halyard::StatusOf(expression), absl::OkStatus())
// Expects bad input, with a message that holds `text`.
#define EXPECT_REFUSED(expression, text)                  \
  EXPECT_THAT(::halyard::StatusOf(expression).ToString(), \
              testing::AllOf(testing::StartsWith("INVALID_ARGUMENT"), testing::HasSubstr(text)))

namespace halyard {

inline absl::Status StatusOf(const absl::Status& status) { return status; }

template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// A new, empty folder.
Path ScratchFolder();

// Writes `bytes` and returns `path`.
Path WriteTestFile(const Path& path, absl::string_view bytes);

std::string ReadTestFile(const Path& path);

}  // namespace halyard
