#include "data/columns.h"
#include "data/testing/fixture.h"
#include "data/testing/writers.h"
#include "tensor/key.h"

namespace halyard {
namespace {

using testing::ElementsAre;

class Ids : public DataTest {
 protected:
  // Each key as "<column>:<id>", and padding as "-".
  absl::StatusOr<Names> Spellings(absl::string_view source, absl::string_view arguments) {
    ASSIGN_OR_RETURN(const LoadedData loaded,
                     Load(absl::StrCat(R"({"train": )", source, R"(, "inputs": [{"ids": {)", arguments, "}}]}")));
    const Examples examples = loaded.train.examples();
    Names spellings;
    for (const Key& key :
         std::span(static_cast<const Key*>(examples.features), examples.count * examples.row_bytes / sizeof(Key))) {
      spellings.push_back(key == Key() ? "-" : absl::StrCat(key.column(), ":", key.Spelling()));
    }
    return spellings;
  }

  absl::StatusOr<Names> OfTable(absl::string_view table, absl::string_view arguments = R"("columns": ["*"])") {
    Write("train.csv", table);
    return Spellings(R"({"csv": {"files": "train.csv"}})", arguments);
  }

  absl::StatusOr<Names> OfFeature(const std::string& feature, absl::string_view more = R"(, "length": 3)") {
    Write("train.tfrecord", TfRecord(TfExample({{"a", feature}, {"label", IntFeature({1})}})));
    return Spellings(R"({"tfrecord": {"files": "train.tfrecord"}})", absl::StrCat(R"("columns": ["a"])", more));
  }
};

TEST_F(Ids, AreExactWhateverTheirSpelling) {
  EXPECT_THAT(*OfTable("a,b,label\n18446744073709551615,5e123456,0\n 7 ,7.0,1\n-3,,0\n007,e\xcc\x81,1\n"),
              ElementsAre("0:18446744073709551615", "1:5e123456", "0:7", "1:7", "0:-3", "1:", "0:007", "1:\xc3\xa9"));
  EXPECT_THAT(*OfTable("a,b,label\nx,x,0\n", R"("columns": ["a", "b"], "shared": true)"), ElementsAre("0:x", "0:x"));
}

TEST_F(Ids, ListsArePaddedOrCut) {
  EXPECT_THAT(*OfTable("a,label\nx|| y,0\n,1\n1|2|3|4,0\n", R"("columns": ["a"], "separator": "|", "length": 3)"),
              ElementsAre("0:x", "0:y", "-", "-", "-", "-", "0:1", "0:2", "0:3"));
  EXPECT_THAT(*OfFeature(BytesFeature({"x", "12"})), ElementsAre("0:x", "0:12", "-"));
  EXPECT_THAT(*OfFeature(IntFeature({INT64_MIN, 12})), ElementsAre("0:-9223372036854775808", "0:12", "-"));
  EXPECT_THAT(*OfFeature(FloatFeature({12, NAN})), ElementsAre("0:12", "-", "-"));
  EXPECT_THAT(*OfFeature(BytesFeature({})), ElementsAre("-", "-", "-"));
}

TEST_F(Ids, ThatMayHaveLostDigitsAreRefused) {
  EXPECT_REFUSED(OfTable("a,label\n1,0\n1.23457E+18,1\n"), "rounded to a float");
  EXPECT_REFUSED(OfFeature(FloatFeature({2e7})), "store ids as integers");
  EXPECT_REFUSED(OfFeature(IntFeature({1, 2}), ""), "give the input a length");
}

}  // namespace
}  // namespace halyard
