// JPEG and PNG, and resizing what they hold.
#include "base/fuzzing.h"
#include "data/testing/any_bytes.h"
#include "data/testing/writers.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() {
  return {Png(PlainImage({9, 11}, {1, 2, 3})), Png(PlainImage({2, 1}, {1, 2})), Jpeg(PlainImage({9, 21}, {1, 2, 3})),
          Jpeg(PlainImage({8, 8}, {1, 2, 3, 4}))};
}

bool Fuzz(absl::string_view input) {
  return LoadsSoundly(TfRecord(TfExample({{"image", BytesFeature({std::string(input)})}, {"label", IntFeature({0})}})),
                      R"({"tfrecord": {"files": "FILE"}})",
                      R"(, "inputs": [{"image": {"column": "image", "size": [3, 5], "fit": "crop"}}])");
}

}  // namespace halyard
