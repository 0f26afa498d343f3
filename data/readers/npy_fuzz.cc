#include "base/fuzzing.h"
#include "data/testing/any_bytes.h"
#include "data/testing/writers.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() {
  return {NpyHeader("<f2", "(2, 1, 2)", /*fortran_order=*/true) + "12345678", NpyHeader(">i4", "(2,)") + "12345678"};
}

bool Fuzz(absl::string_view input) { return LoadsSoundly(input, R"({"npy": {"features": "FILE", "labels": "FILE"}})"); }

}  // namespace halyard
