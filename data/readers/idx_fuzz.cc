#include "base/fuzzing.h"
#include "data/testing/any_bytes.h"
#include "data/testing/writers.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() {
  return {Raw<uint8_t>({0, 0, 0x0d, 2, 0, 0, 0, 2, 0, 0, 0, 1, 0x3f, 0xc0, 0, 0, 0xc0, 0, 0, 0}),
          Raw<uint8_t>({0, 0, 0x08, 1, 0, 0, 0, 3, 7, 8, 9})};
}

bool Fuzz(absl::string_view input) { return LoadsSoundly(input, R"({"idx": {"images": "FILE", "labels": "FILE"}})"); }

}  // namespace halyard
