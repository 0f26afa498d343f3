// What must hold of a reader whatever its file holds. The fuzzers and the tests of damaged files share it.
#pragma once

#include "base/status.h"

namespace halyard {

enum class Parser { kCsv, kTfRecord, kTfExample, kNpy, kIdx, kCifar10, kImage };

// Loads `bytes` as a job's data, with bad records allowed. The result is OK if they give sound examples, bad input if
// they are refused, and any other error if there is a bug: a value that is not finite, or an id out of range.
absl::Status LoadAnyBytes(Parser parser, absl::string_view bytes);

// The body of a fuzzer. It aborts on a bug.
int FuzzParser(Parser parser, const uint8_t* bytes, size_t size);

}  // namespace halyard
