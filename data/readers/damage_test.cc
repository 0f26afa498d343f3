#include <random>

#include "base/testing.h"
#include "data/testing/any_bytes.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

using namespace std::string_literals;

std::string Damaged(std::string bytes, std::mt19937& random) {
  constexpr absl::string_view kTelling = "\",;\t\r\n .-e9()\x7f\x80\xff";
  for (int changes = 1 + random() % 3; changes > 0 && !bytes.empty(); --changes) {
    const size_t at = random() % bytes.size();
    const size_t length = 1 + random() % 8;
    switch (random() % 5) {
      case 0:
        bytes[at] = static_cast<char>(random());
        break;
      case 1:
        bytes[at] = kTelling[random() % kTelling.size()];
        break;
      case 2:
        bytes.insert(at, 1, kTelling[random() % kTelling.size()]);
        break;
      case 3:
        bytes.erase(at, length);
        break;
      default:
        bytes.insert(at, bytes.substr(random() % bytes.size(), length));
    }
  }
  return bytes;
}

TEST(DamagedFiles, GiveSoundExamplesOrAreRefused) {
  const std::string table = "n,c,t,label\n1.5,a,\"b, \"\"c\"\"\",x\n,é,d e,y\n-3e2,a,,x\n";
  const std::string example = TfExample({{"n", FloatFeature({1, 2})},
                                         {"c", IntFeature({-1})},
                                         {"t", BytesFeature({"a b"})},
                                         {"a", IntFeature({1, 8})},
                                         {"label", BytesFeature({"x"})}});
  const Image image = PlainImage({9, 11}, {1, 2, 3});
  std::mt19937 random(1);
  for (const auto& [parser, whole] : std::vector<std::pair<Parser, std::string>>{
           {Parser::kCsv, table},
           {Parser::kCsv, Gzipped(table)},
           {Parser::kTfRecord, TfRecord(example) + TfRecord(example)},
           {Parser::kTfExample, example},
           {Parser::kNpy, NpyHeader("<f2", "(2, 1, 2)", true) + "12345678"},
           {Parser::kIdx, "\0\0\x0d\x02\0\0\0\x02\0\0\0\x01\x3f\xc0\0\0\xc0\0\0\0"s},
           {Parser::kCifar10, std::string(2 * 3073, 1)},
           {Parser::kImage, Png(image)},
           {Parser::kImage, Jpeg(image)}}) {
    ASSERT_OK(LoadAnyBytes(parser, whole));
    int refused = 0;
    for (int trial = 0; trial < 500; ++trial) {
      const std::string bytes = Damaged(whole, random);
      const absl::Status status = LoadAnyBytes(parser, bytes);
      ASSERT_TRUE(status.ok() || absl::IsInvalidArgument(status)) << status << testing::PrintToString(bytes);
      refused += !status.ok();
    }
    EXPECT_GT(refused, 0);
  }
}

}  // namespace
}  // namespace halyard
