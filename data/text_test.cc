// Numbers, names and tokens in users' text.
#include <random>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/testing.h"
#include "base/text.h"
#include "data/columns.h"
#include "data/number_text.h"
#include "data/unicode.h"

namespace halyard {
namespace {

TEST(NumberText, AnyNumberComesBackHoweverItIsWritten) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const int64_t whole = static_cast<int64_t>(random()) >> (20 + random() % 44);
    const std::string fraction = absl::StrFormat("%0*d", 1 + random() % 4, random() % 10);
    const double expected = std::strtod(absl::StrCat(whole, ".", fraction).c_str(), nullptr);
    for (const auto& [decimal, separator] :
         {std::pair{".", ""}, {".", ","}, {".", "'"}, {",", ""}, {",", "."}, {",", "\u00a0"}}) {
      const std::string text = absl::StrReplaceAll(Grouped(whole), {{",", separator}}) + decimal + fraction;
      for (const bool stated : {false, true}) ASSERT_EQ(ParseNumber(text, {*decimal, stated}).value, expected) << text;
      // With a wrong guess or none, it is right or refused.
      for (const char guess : {'\0', *decimal == '.' ? ',' : '.'}) {
        const ParsedNumber number = ParseNumber(text, {guess});
        ASSERT_TRUE(number.kind == ParsedNumber::kAmbiguous || number.value == expected) << text;
      }
    }
  }
}

TEST(NumberText, NothingElseIsANumber) {
  for (const char* text :
       {"1,23,4", "12.34.56", "1 2", "5%", "$5", "0x10", "1e", "--1", "+-1", "1.5.", "1,234,56", "\xff"}) {
    EXPECT_EQ(ParseNumber(text, {}).kind, ParsedNumber::kText) << text;
  }
  for (const char* text : {"", "?", "NA", "n/a", "NaN", "-nan", "NULL", "None", "#N/A", "\\N"}) {
    EXPECT_EQ(ParseNumber(text, {}).kind, ParsedNumber::kMissing) << text;
  }
  for (const char* text : {"inf", "-Infinity", "1e999"}) EXPECT_EQ(ParseNumber(text, {}).kind, ParsedNumber::kInfinite);
  EXPECT_EQ(ParseNumber("1e-999", {}).kind, ParseNumber("0", {}).kind);
  EXPECT_EQ(ParseNumber("TRUE", {}).value, 1);
}

TEST(Tokens, FollowTheRules) {
  const auto tokens = [](absl::string_view text, Tokenizer::Rules rules) {
    Tokenizer tokenizer(rules);
    const std::vector<absl::string_view>& found = tokenizer.Split(text, 5);
    return Names(found.begin(), found.end());
  };
  const std::string longest(3000, 'x');
  EXPECT_EQ(tokens(std::string(255, ' ') + "ab " + longest + "É", {}), (Names{"ab", longest + "é"}));
  EXPECT_EQ(tokens(" Don't  go,\tÉMILE\u00a0— E\u0301mile’s! stop here", {}),
            (Names{"dont", "go", "émile", "émiles", "stop"}));
  EXPECT_EQ(tokens("A, b", {.lowercase = false, .strip_punctuation = false}), (Names{"A,", "b"}));
  EXPECT_EQ(tokens("Ä 語!", {.characters = true}), (Names{"ä", " ", "語"}));
}

TEST(Columns, TheVeryNameWinsOverOneThatLooksAlike) {
  EXPECT_THAT(FindColumns({"Age", "age", "Hours-per Week"}, {"age", "hours_per_week"}).value(),
              testing::ElementsAre(1, 2));
  EXPECT_REFUSED(FindColumns({"Age", "age"}, {"AGE"}), "columns 1 and 2 are both named");
}

TEST(Columns, APatternTakesWhatIsLeft) {
  Names taken = {"label"};
  EXPECT_EQ(ExpandPatterns({"p[*", "*"}, {"", "Label", "x", "P[1]", "p[2]"}, taken).value(),
            (Names{"P[1]", "p[2]", "x"}));
  EXPECT_REFUSED(ExpandPatterns({"x*"}, {"x"}, taken), "no column is left");
}

}  // namespace
}  // namespace halyard
