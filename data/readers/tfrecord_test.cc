#include <random>

#include "absl/strings/substitute.h"
#include "data/readers/tf_example.h"
#include "data/readers/tfrecord_checksum.h"
#include "data/testing/fixture.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

using namespace std::string_literals;

std::string Record(const std::string& x) { return TfRecord(TfExample({{"x", x}, {"label", IntFeature({1})}})); }

class TfRecords : public DataTest {
 protected:
  std::string Job(absl::string_view bytes, absl::string_view input, absl::string_view more = "") {
    Write("t.tfrecord", bytes);
    return absl::Substitute(R"({"train": {"tfrecord": {"files": "t.tfrecord"}}, $1 "inputs": [{$0}]})", input, more);
  }

  // As testdata/write.py wrote them.
  Rows FromTensorFlow(absl::string_view file, absl::string_view input) {
    return TrainingRows(Job(ReadTestFile(Path("data/readers/testdata") / std::string(file)), input));
  }
};

constexpr char kNumeric[] = R"("numeric": {"columns": ["x"]})";

TEST_F(TfRecords, ThoseThatTensorFlowWroteAreRead) {
  // Value c of pixel (y, x) in example n is 50n + 20y + 5x + c.
  Rows images(3);
  for (int n = 0; n < 3; ++n) {
    for (int i = 0; i < 2 * 3 * 3; ++i) {
      const int value = 50 * n + 20 * (i / 9) + 5 * (i / 3 % 3) + i % 3;
      images[n].push_back(value);
    }
    images[n].push_back(n);
  }
  for (const char* file : {"plain.tfrecord", "gzip.tfrecord", "zlib.tfrecord"}) {
    EXPECT_EQ(FromTensorFlow(file, R"("image": {"column": "png"})"), images);
    EXPECT_EQ(
        FromTensorFlow(
            file, R"("array": {"column": "planes", "shape": [3, 2, 3], "type": "uint8", "layout": "channels_first"})"),
        images);
    EXPECT_EQ(FromTensorFlow(file, R"("array": {"column": "raw_floats", "shape": [2, 3, 3], "type": "float32"})"),
              images);
    EXPECT_EQ(FromTensorFlow(file, R"("numeric": {"columns": ["pair", "count", "sometimes"], "missing": "mean"})"),
              (Rows{{0, 0.5, -1, 8, 0}, {1, 0.5, 0, 8, 1}, {2, 0.5, 1, 8, 2}}));
    EXPECT_EQ(FromTensorFlow(file, R"("categorical": {"columns": ["town"]})"), (Rows{{1, 0}, {2, 1}, {1, 2}}));
    EXPECT_EQ(FromTensorFlow(file, R"("array": {"column": "tokens", "shape": [3], "id_count": 400})"),
              (Rows{{0, 0, 0, 0}, {300, 0, 0, 1}, {300, 301, 0, 2}}));
    const Rows jpegs = FromTensorFlow(file, R"("image": {"column": "jpeg", "size": 1})");
    EXPECT_THAT(jpegs.at(2), testing::Pointwise(testing::FloatNear(2), std::vector<float>{200, 100, 50, 2}));
  }
}

TEST_F(TfRecords, TheChecksumIsTheMaskedCrc32c) {
  EXPECT_EQ(TfRecordChecksum("123456789"), 0xc78ab0e5);
  EXPECT_EQ(TfRecord(""), "\0\0\0\0\0\0\0\0\x29\x03\x98\x07\xd8\xea\x82\xa2"s);
}

TEST_F(TfRecords, ALengthThatLooksLikeGzipIsALength) {
  std::string record;
  for (int padding = 0x8b1f - 64; !record.starts_with("\x1f\x8b"); ++padding) {
    record = TfRecord(TfExample(
        {{"x", IntFeature({4})}, {"label", IntFeature({1})}, {"p", BytesFeature({std::string(padding, 'p')})}}));
  }
  EXPECT_EQ(TrainingRows(Job(record, kNumeric)), (Rows{{4, 1}}));
}

TEST_F(TfRecords, NoDamagedByteGoesUnnoticed) {
  const std::string one = Record(FloatFeature({2}));
  for (size_t at = 0; at < one.size(); ++at) {
    std::string damaged = one;
    damaged[at] ^= 4;
    const std::string place = absl::StrCat("t.tfrecord, record 2 at offset ", one.size(), ": ");
    EXPECT_REFUSED(Load(Job(absl::StrCat(one, damaged, one), kNumeric)), place);
    const auto allowed = Load(Job(absl::StrCat(one, damaged, one), kNumeric, R"("max_bad_records": 5,)"));
    if (at < 12) {
      EXPECT_REFUSED(allowed, "its length is damaged");
    } else {
      EXPECT_EQ(allowed.value().bad_records, 1);
      EXPECT_EQ(allowed.value().train.info().examples(), 2);
    }
    if (at > 0) {
      EXPECT_REFUSED(Load(Job(one + one.substr(0, at), kNumeric)), place + "the file is truncated");
    }
  }
}

TEST_F(TfRecords, MistakesAreNamed) {
  const std::string one = Record(FloatFeature({2}));
  EXPECT_REFUSED(Load(Job("x,label\n1,2\n3,4\n", kNumeric)), "is not a TFRecord file");
  EXPECT_REFUSED(Load(Job("", kNumeric)), "is empty");
  EXPECT_REFUSED(Load(Job(TfRecord("plain text"), kNumeric)), "not tf.train.Example");
  EXPECT_REFUSED(Load(Job(one, R"("numeric": {"columns": ["y"], "missing": "constant"})")),
                 R"(no column "y"; it has "label", "x")");
  EXPECT_REFUSED(Load(Job(one + Record(FloatFeature({1, 2})), kNumeric)), "it holds 2 numbers, not 1 number");
  EXPECT_REFUSED(Load(Job(one + Record(""), kNumeric)), "a value is missing");
  const std::string raw = Record(BytesFeature({"123456"}));
  EXPECT_REFUSED(Load(Job(raw, R"("array": {"column": "x"})")), R"(needs a "shape" and a "type")");
  EXPECT_REFUSED(Load(Job(raw, R"("array": {"column": "x", "shape": [2], "type": "int16"})")),
                 "it has 6 bytes, but int16 of shape (2) takes 4");
  EXPECT_REFUSED(
      Load(Job(raw, R"("array": {"column": "x", "shape": [32, 32, 3], "type": "uint8", "layout": "channels_first"})")),
      "as it is stored");
  EXPECT_REFUSED(Load(Job(raw, R"("image": {"column": "x"})")), "neither a JPEG nor a PNG");
  EXPECT_REFUSED(Load(Job(Record(BytesFeature({"\xff"})), R"("categorical": {"columns": ["x"]})")), "is not UTF-8");
  const std::string huge = Raw<uint64_t>({uint64_t{1} << 40});
  EXPECT_REFUSED(Load(Job(huge + Raw<uint32_t>({TfRecordChecksum(huge)}), kNumeric)), "over the limit of 256.0 MiB");
}

TEST_F(TfRecords, ARareFeatureCanBeDeclared) {
  EXPECT_EQ(TrainingRows(Job(Record(FloatFeature({2})),
                             R"("numeric": {"columns": ["rare"], "missing": "constant", "fill_value": 5})",
                             R"("columns": ["rare"],)")),
            (Rows{{5, 1}}));
}

TEST(TfExample, AnyListsComeBackPackedOrNot) {
  std::mt19937_64 random(1);
  std::vector<char> room;
  std::vector<TfFeature> features;
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<int64_t> integers(random() % 8);
    for (int64_t& value : integers) value = static_cast<int64_t>(random()) >> random() % 64;
    const std::vector<float> floats(integers.begin(), integers.end());
    std::string unpacked = {0x12, static_cast<char>(5 * floats.size())};
    for (const float value : floats) unpacked += "\x0d" + Raw<float>({value});
    const std::string example = TfExample({{"i", IntFeature(integers)}, {"f", FloatFeature(floats)}, {"u", unpacked}});
    ASSERT_TRUE(ListTfFeatures(example, features));
    ASSERT_EQ(features.size(), 3);
    for (const TfFeature& feature : features) {
      Field field;
      ASSERT_TRUE(DecodeTfFeature(feature.value, room, field));
      ASSERT_EQ(field.bytes, feature.name == "i" ? Raw(integers) : Raw(floats));
    }
    ASSERT_FALSE(ListTfFeatures({example.data(), 1 + random() % (example.size() - 1)}, features));
  }
}

}  // namespace
}  // namespace halyard
