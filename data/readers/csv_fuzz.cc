// Tables, with their numbers, tokens and encodings, and gzip.
#include "absl/strings/str_cat.h"
#include "base/fuzzing.h"
#include "data/testing/any_bytes.h"
#include "data/testing/writers.h"

namespace halyard {

std::vector<std::string> FuzzSeeds() {
  const std::string table = "n,c,t,label\n1.5,a,\"b, \"\"c\"\"\",x\n,é,d e,y\n-3e2,a,,x\n";
  std::string wide = "\xff\xfe";
  for (const char c : table) wide += {c, '\0'};
  return {table, Gzipped(table), wide, "sep=;\r\n1.234,5;3,0;a;1\r\nNA;b;c;0\r\n",
          "Title\n\nLabel\tT\tC\tN\n1\ta\tb\t2"};
}

bool Fuzz(absl::string_view input) {
  return LoadsSoundly(input, R"({"csv": {"files": "FILE"}})",
                      absl::StrCat(R"(, "columns": ["n", "c", "t", "label"], "inputs": [)", kInputsOfEachKind, "]"));
}

}  // namespace halyard
