// TFRecord files, and the tf.train.Example in a record.
#include "absl/strings/str_cat.h"
#include "base/fuzzing.h"
#include "data/testing/any_bytes.h"
#include "data/testing/writers.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() {
  const std::string example = TfExample({{"n", FloatFeature({1, 2})},
                                         {"c", IntFeature({-1})},
                                         {"t", BytesFeature({"a b"})},
                                         {"a", IntFeature({1, 8})},
                                         {"label", BytesFeature({"x"})}});
  return {example, TfRecord(example) + TfRecord(example), Gzipped(TfRecord(example))};
}

bool Fuzz(absl::string_view input) {
  constexpr char kSource[] = R"({"tfrecord": {"files": "FILE"}})";
  const std::string more =
      absl::StrCat(R"(, "columns": ["n", "c", "t", "a", "label"], "inputs": [)", kInputsOfEachKind,
                   R"(, {"name": "a", "array": {"column": "a", "shape": [4], "type": "int16", "id_count": 9}}])");
  // Changed bytes never get past a checksum, so they are also given a valid one.
  return LoadsSoundly(input, kSource, more) || LoadsSoundly(TfRecord(input), kSource, more);
}

}  // namespace halyard
