#include <random>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "data/readers/csv_splitter.h"
#include "data/testing/fixture.h"
#include "data/testing/writers.h"

namespace halyard {
namespace {

using namespace std::string_literals;

constexpr char kClean[] =
    "size,home town,label\n"
    "1.5,Köln,yes\n"
    "-2,Oslo,no\n"
    "1234.25,Köln,no\n";
const Rows kCleanRows = {{1.5, 1, 1}, {-2, 2, 0}, {1234.25, 1, 0}};

constexpr char kDeclared[] = R"("columns": ["size", "home town", "label"],)";

class Csv : public DataTest {
 protected:
  std::string Job(absl::string_view text, absl::string_view source = "", absl::string_view data = "") {
    Write("t.csv", text);
    return absl::Substitute(R"({"train": {"csv": {$0 "files": "t.csv"}}, $1 "inputs": [
        {"name": "n", "numeric": {"columns": ["size"]}}, {"name": "c", "categorical": {"columns": ["home town"]}}]})",
                            source, data);
  }
};

TEST_F(Csv, TablesAsPeopleSaveThemEqualTheCleanOne) {
  const auto changed = [](absl::string_view from, absl::string_view to) {
    return absl::StrReplaceAll(kClean, {{from, to}});
  };
  const std::string german = absl::StrReplaceAll(kClean, {{",", ";"}, {".", ","}});
  for (const std::string& text : {
           std::string(kClean),
           Gzipped(kClean),
           Gzipped("size,home town,label\n1.5,Köln,yes\n") + Gzipped("-2,Oslo,no\n1234.25,Köln,no"),
           "\xef\xbb\xbf"s + kClean,
           changed("\n", "\r\n"),
           changed("\n", "\r"),
           changed("\n", "\r\r\n"),
           changed("\n", "\n\n ,,\n"),
           changed("\n", ",\n"),
           changed(",", " , "),
           changed(",", "\t"),
           changed(",", "|"),
           german,
           "sep=;\r\n" + german,
           absl::StrReplaceAll(german, {{"1234", "1.234"}}),
           absl::StrReplaceAll(german, {{"1234", "1\u202f234"}}),
           changed("1234.25", "\"1,234.25\""),
           changed("1.5", "\"1,5\""),
           changed("1.5", "+15e-1"),
           changed("-2", "\u22122"),
           changed("Oslo", " \"Oslo\" "),
           changed("5,Köln,yes", "5,Ko\u0308ln\u00a0,yes"),
           changed("size,home town,label", "\"Size\", HOME_TOWN ,Label"),
           changed("size,", "# size,"),
           changed("-2", "size,home town,label\n-2"),
           "Survey of 2026\nExported by \"us\", in a hurry,,,,\n\n"s + kClean + "\x1a",
           "label,,home town,size\nyes,x,Köln,1.5\nno,\"a\n\"\"b\"\"\",Oslo,-2\nno,5\" nail,Köln,1234.25"s,
       }) {
    EXPECT_EQ(TrainingRows(Job(text)), kCleanRows) << text;
    EXPECT_EQ(TrainingRows(Job(text, "", kDeclared)), kCleanRows) << text;
  }
}

TEST_F(Csv, DataColumnsNamesThoseOfAFileWithNoHeader) {
  const std::string rows = std::strchr(kClean, '\n') + 1;
  EXPECT_EQ(TrainingRows(Job(rows, "", kDeclared)), kCleanRows);
  EXPECT_EQ(TrainingRows(Job(absl::StrReplaceAll(rows, {{",", ";"}, {".", ","}}), "", kDeclared)), kCleanRows);
  EXPECT_REFUSED(Load(Job(rows)), "If it has no header, name its columns in data.columns");
  EXPECT_REFUSED(Load(Job("A title\n" + rows, "", kDeclared)),
                 "line 1: it has 1 field, but data.columns has 3; if this");
  EXPECT_EQ(TrainingRows(Job("A title\n" + rows, R"("skip_lines": 1,)", kDeclared)), kCleanRows);
  EXPECT_REFUSED(Load(Job("size,town,label\n" + rows, "", kDeclared)),
                 "line 1 looks like a header, but it has no column");
}

TEST_F(Csv, OtherEncodingsAreReadOnlyIfTheFileOrTheJobNamesThem) {
  const std::string latin = absl::StrReplaceAll(kClean, {{"ö", "\xf6"}});
  EXPECT_REFUSED(Load(Job(latin)), "line 2: it is not UTF-8 text");
  EXPECT_EQ(TrainingRows(Job(latin, R"("encoding": "windows-1252",)")), kCleanRows);
  EXPECT_REFUSED(Load(Job(latin, R"("encoding": "klingon",)")), "unknown encoding");
  std::string wide;
  for (const char c : latin) wide += {c, '\0'};
  EXPECT_EQ(TrainingRows(Job("\xff\xfe" + wide)), kCleanRows);
  EXPECT_REFUSED(Load(Job(wide)), "holds a NUL byte");
  EXPECT_EQ(TrainingRows(Job(wide, R"("encoding": "UTF-16LE",)")), kCleanRows);
  EXPECT_REFUSED(Load(Job("\xff\xfe" + wide + "x")), "is not UTF-16 text");
}

TEST_F(Csv, ANumberThatReadsTwoWaysIsNeverGuessed) {
  const std::string table = "size;home town;label\n1.234;a;0\n";
  EXPECT_REFUSED(Load(Job(table)),
                 R"(line 2: column "size": "1.234" may have a decimal mark or a thousands separator)");
  EXPECT_EQ(TrainingRows(Job(table, R"("decimal": ".",)"))[0][0], 1.234F);
  EXPECT_EQ(TrainingRows(Job(table, R"("decimal": ",",)"))[0][0], 1234);
  EXPECT_EQ(TrainingRows(Job(table + "0.5;a;0\n"))[0][0], 1.234F);
  EXPECT_REFUSED(Load(Job(table + "0,5;a;0\n")), "may have a decimal mark");
  EXPECT_REFUSED(Load(Job("size,home town,label\n\"1,234\",a,0\n")), "may have a decimal mark");
  EXPECT_EQ(TrainingRows(Job("size;home town;label\n1,234;a;0,5\n"))[0][0], 1.234F);
  EXPECT_REFUSED(Load(Job("size;home town;label\n1,234;3,4;0\n5;3,4,5;0\n")), "may have a decimal mark");
  EXPECT_REFUSED(Load(Job(table + "0.5;a;0\n", R"("decimal": ",",)")), "\"0.5\" is not a number");
}

TEST_F(Csv, ABadRecordIsNamedByItsLineAndCounted) {
  for (const auto& [row, message] : std::vector<std::pair<std::string, std::string>>{
           {"12 cm,Oslo,no", R"(column "size": "12 cm" is not a number)"},
           {",Oslo,no", R"(column "size": a value is missing)"},
           {"1e39,Oslo,no", R"(column "size": it holds a number that is infinite)"},
           {"-inf,Oslo,no", R"(column "size": "-inf" is not finite)"},
           {"1,Oslo,", R"(column "label": the label is missing)"},
           {"1,Os\0\0,no"s, "it holds a NUL byte"},
           {"1,Oslo", "it has 2 fields, but the header has 3"},
           {"1,5,Oslo,", "it has 4 fields"},
           {"1,\"Oslo,no", "a quote"},
           {"1,\"Os\"lo,no", "a quoted field goes on"}}) {
    const std::string text = absl::StrReplaceAll(kClean, {{"-2,Oslo", "\n" + row + "\n-2,\"Oslo\""}});
    EXPECT_REFUSED(Load(Job(text)), "t.csv, line 4: " + message);
    const LoadedData loaded = Load(Job(text, "", R"("max_bad_records": 1,)")).value();
    EXPECT_EQ(loaded.bad_records, 1);
    EXPECT_EQ(RowsOf(loaded.train), kCleanRows) << row;
    EXPECT_REFUSED(Load(Job(text + row, "", R"("max_bad_records": 1,)")), "more bad records than the 1");
  }
  EXPECT_REFUSED(Load(Job("size,home town,label\n1,\"a\r\nb\rc\",0\nx,a,0")), "line 5");
}

TEST_F(Csv, FilesThatAreNoTablesAreNamed) {
  EXPECT_REFUSED(Load(Job("")), "t.csv is empty");
  EXPECT_REFUSED(Load(Job("size,home town,label\n")), "t.csv has no examples");
  EXPECT_REFUSED(Load(Job("PK\x03\x04 and so on")), "Excel workbook");
  EXPECT_REFUSED(Load(Job("size,town,label\n")), R"(no column "home town"; it has "size", "town", "label")");
  EXPECT_REFUSED(Load(Job("size,home town,label,size\n1,a,0,2")), "columns 1 and 4 are both named");
  EXPECT_REFUSED(Load(Job("7,Bern,no\n"s + kClean)), "line 1 looks like a record, but is above the header");
  EXPECT_REFUSED(Load(Job(kClean, R"("skip_lines": 9,)")), "fewer than skip_lines");
  EXPECT_REFUSED(Load(Job(kClean + std::string(5 << 20, 'x'))), "line 5: the row is over the limit of 4.0 MiB");
  EXPECT_REFUSED(Load(Job(std::string(5 << 20, 'x'))), "line 1: the row is over the limit");
  const std::string packed = Gzipped(kClean);
  for (size_t length = 2; length < packed.size(); ++length)
    EXPECT_REFUSED(Load(Job(packed.substr(0, length))), "truncated");
  std::string flipped = packed;
  flipped[packed.size() - 6] ^= 1;
  EXPECT_REFUSED(Load(Job(flipped)), "checksum is wrong");
}

TEST_F(Csv, InOneColumnAnEmptyCellIsNoBlankLine) {
  Write("t.csv", "x\n1\n\n\"\"\n");
  EXPECT_REFUSED(Load(R"({"train": {"csv": {"files": "t.csv"}}, "inputs": [{"numeric": {"columns": ["x"]}}],
                          "label": {"columns": ["x"]}})"),
                 "line 4: column \"x\": a value is missing");
}

TEST_F(Csv, QuotesCanBePlainCharacters) {
  Write("t.tsv", "text\tlabel\n\"Hi\" there\t1\n\"Bye\t0\n");
  const auto job = [](absl::string_view more) {
    return absl::Substitute(R"({"train": {"tsv": {$0 "files": "t.tsv"}}, "inputs": [{"text": {"column": "text"}}]})",
                            more);
  };
  EXPECT_REFUSED(Load(job("")), R"(set the source's "quotes" to false)");
  EXPECT_EQ(TrainingRows(job(R"("quotes": false,)")).size(), 2);
  Write("t.tsv", "text;label\nHi;1\n");
  EXPECT_EQ(TrainingRows(job("")).size(), 1);
}

TEST_F(Csv, GlobsAreReadInNameOrderAndEachFileByItsOwnHeader) {
  Write("odd [x]/b.csv", "label;x\n0;2\n");
  Write("odd [x]/a.csv", Gzipped("x,label\n1,1\n"));
  const auto job = [](absl::string_view files) {
    return absl::Substitute(R"({"train": {"csv": {"files": [$0]}}, "inputs": [{"numeric": {"columns": ["x"]}}]})",
                            files);
  };
  EXPECT_EQ(TrainingRows(job(R"("odd [x]/*.csv")")), (Rows{{1, 1}, {2, 0}}));
  EXPECT_REFUSED(Load(job(R"("*.tsv")")), "no file matches");
  EXPECT_REFUSED(Load(job(R"("odd [x]")")), "is a folder");
  EXPECT_REFUSED(Load(job(R"("/dev/null")")), "is a pipe or a device");
  EXPECT_REFUSED(Load(job(R"("odd [x]/a.csv", "*/?.csv")")), "a.csv is listed twice");
}

TEST_F(Csv, RowsAreWholeAcrossEveryBufferBorder) {
  std::string text = "size,home town,label\r\n";
  Rows expected;
  for (int i = 0; text.size() < 6 << 20; ++i) {
    absl::StrAppend(&text, i, ",\"a\r\n\"\"b\"", std::string(i % 97, ' '), ",", i % 2, "\r\n");
    expected.push_back({static_cast<float>(i), 1, static_cast<float>(i % 2)});
  }
  EXPECT_TRUE(TrainingRows(Job(text)) == expected);
  EXPECT_TRUE(TrainingRows(Job(Gzipped(text, 1))) == expected);
  EXPECT_REFUSED(Load(Job(text + "x")), absl::StrCat("line ", 2 * expected.size() + 2, ":"));
}

TEST(CsvSplitter, GivesBackAnyCellsAndNeverDecidesEarly) {
  std::mt19937 random(1);
  constexpr absl::string_view kAlphabet = "ab,;\"\n \t";
  for (int trial = 0; trial < 3000; ++trial) {
    const char delimiter = ",;\t"[random() % 3];
    std::vector<std::string> cells(1 + random() % 4);
    std::string row;
    for (std::string& cell : cells) {
      for (int length = random() % 6; length > 0; --length) cell += kAlphabet[random() % kAlphabet.size()];
      absl::StripAsciiWhitespace(&cell);
      const bool plain = cell.find_first_of({'"', '\n', delimiter}) == std::string::npos && random() % 2 == 0;
      row += (plain ? cell : '"' + absl::StrReplaceAll(cell, {{"\"", "\"\""}}) + '"') + delimiter;
    }
    row.pop_back();
    row += random() % 2 == 0 ? "\n" : "\r\n";
    CsvSplitter splitter(delimiter, /*quotes=*/true);
    for (size_t length = 0; length < row.size(); ++length) {
      ASSERT_EQ(splitter.Split({row.data(), length}, false).outcome, CsvSplitter::Outcome::kUnfinished) << row;
    }
    const std::string text = row + "next";
    const CsvSplitter::Row split = splitter.Split(text, false);
    ASSERT_EQ(split.bytes, row.size()) << row;
    ASSERT_EQ(split.lines, std::ranges::count(row, '\n'));
    ASSERT_THAT(splitter.cells(), testing::ElementsAreArray(cells)) << row;
  }
}

}  // namespace
}  // namespace halyard
