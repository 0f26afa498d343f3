#include "base/fuzzing.h"
#include "data/testing/any_bytes.h"
#include "data/testing/writers.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() { return {std::string(3073, 1), Gzipped(std::string(2 * 3073, 9))}; }

bool Fuzz(absl::string_view input) { return LoadsSoundly(input, R"({"cifar10": {"files": "FILE"}})"); }

}  // namespace halyard
