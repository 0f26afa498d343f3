#include <cmath>
#include <set>

#include "absl/strings/substitute.h"
#include "data/example_reader.h"
#include "data/testing/fixture.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

using testing::ElementsAre;

class Encoders : public DataTest {
 protected:
  // `fresh` is the test set, and has the same header.
  absl::StatusOr<LoadedData> Encode(absl::string_view input, absl::string_view table, absl::string_view fresh = "",
                                    absl::string_view label = "{}") {
    Write("train.csv", table);
    Write("test.csv", fresh.empty() ? std::string(table) : absl::StrCat(table.substr(0, table.find('\n') + 1), fresh));
    ASSIGN_OR_RETURN(LoadedData loaded,
                     Load(absl::Substitute(
                         R"({"train": {"csv": {"files": "train.csv"}}, "test": {"csv": {"files": "test.csv"}},
                             "inputs": [{$0}], "label": $1})",
                         input, label)));
    ExpectTheSameOnceRestored(loaded);
    return loaded;
  }

  absl::StatusOr<LoadedData> Labels(absl::string_view label, const Names& train, const Names& fresh = {}) {
    const auto rows = [](const Names& labels) { return labels.empty() ? "" : "0;" + absl::StrJoin(labels, "\n0;"); };
    return Encode(R"("numeric": {"columns": ["x"]})", "x;label\n" + rows(train), rows(fresh), label);
  }

 private:
  // Through JSON, as in a checkpoint.
  void ExpectTheSameOnceRestored(const LoadedData& loaded) {
    proto::Preparation saved;
    ASSERT_OK(FromJson(ParseJson(JsonText(ToJson(loaded.preparation))).value(), saved));
    Preprocessor restored = Preprocessor::Restore(saved, /*with_labels=*/true).value();
    proto::Source source;
    source.mutable_csv()->add_files(folder_ / "train.csv");
    MemoryBudget budget = {1 << 20};
    DatasetWriter writer = DatasetWriter::Create(budget).value();
    ASSERT_OK(ExampleReader::Open(source, {}, restored)->ForEach([&](const Example& example) {
      return example.problem.ok() ? writer.Add(example.features, example.labels) : example.problem;
    }));
    EXPECT_EQ(std::move(writer).Finish(restored.form())->info().fingerprint(), loaded.train.info().fingerprint());
  }
};

int64_t IdCount(const LoadedData& loaded) { return loaded.train.examples().inputs[0].id_count; }

TEST_F(Encoders, NumbersAreStandardizedByTheTrainingDataAlone) {
  const LoadedData loaded = Encode(R"("numeric": {"columns": ["*"], "standardize": true, "missing": "mean"})",
                                   "a,label,same\n16000000,0,5\n16000004,0,5\n?,0,5\n", "16000008,0,7\nNA,0,\n")
                                .value();
  EXPECT_EQ(RowsOf(loaded.train), (Rows{{-1, 0, 0}, {1, 0, 0}, {0, 0, 0}}));
  EXPECT_EQ(RowsOf(*loaded.test), (Rows{{3, 2, 0}, {0, 0, 0}}));
}

TEST_F(Encoders, MissingNumbersFollowTheStatedRule) {
  constexpr char kTable[] = "a,label\n1,0\n,0\n7,0\n";
  EXPECT_REFUSED(Encode(R"("numeric": {"columns": ["a"]})", kTable), R"(line 3: column "a": a value is missing)");
  EXPECT_EQ(RowsOf(Encode(R"("numeric": {"columns": ["a"], "missing": "mean"})", kTable)->train)[1][0], 4);
  EXPECT_EQ(
      RowsOf(Encode(R"("numeric": {"columns": ["a"], "missing": "constant", "fill_value": 3, "log1p": true})", kTable)
                 ->train),
      (Rows{{std::log1p(1.0F), 0}, {std::log1p(3.0F), 0}, {std::log1p(7.0F), 0}}));
  EXPECT_REFUSED(Encode(R"("numeric": {"columns": ["a"], "missing": "mean"})", "a,label\n?,0\n"),
                 "all of its values are missing");
  EXPECT_REFUSED(Encode(R"("numeric": {"columns": ["a"], "log1p": true})", "a,label\n-1,0\n"),
                 "log1p needs a number above -1");
}

constexpr char kCategories[] = "a,b,label\nz,z,0\nz,3,0\nx,3.0,0\ny,,0\n";

TEST_F(Encoders, EachColumnHasItsOwnIdsAndOneForUnseenValues) {
  const LoadedData loaded = Encode(R"("categorical": {"columns": ["a", "b"]})", kCategories, "new,x,0\n").value();
  EXPECT_EQ(RowsOf(loaded.train), (Rows{{1, 7, 0}, {1, 5, 0}, {2, 5, 0}, {3, 6, 0}}));
  EXPECT_EQ(RowsOf(*loaded.test), (Rows{{0, 4, 0}}));
  EXPECT_EQ(IdCount(loaded), 8);
  EXPECT_EQ(loaded.notes.at(0), R"(column "a" has 1 value outside its vocabulary, such as "new")");
}

TEST_F(Encoders, AVocabularyCanBeLimitedOrGiven) {
  const auto ids = [&](absl::string_view rule) {
    return RowsOf(
        Encode(absl::Substitute(R"("categorical": {"columns": ["a", "b"], $0})", rule), kCategories).value().train);
  };
  EXPECT_EQ(ids(R"("min_count": 2)"), (Rows{{1, 2, 0}, {1, 3, 0}, {0, 3, 0}, {0, 2, 0}}));
  EXPECT_EQ(ids(R"("max_values": 2)"), (Rows{{1, 3, 0}, {1, 4, 0}, {2, 4, 0}, {0, 5, 0}}));
  EXPECT_EQ(ids(R"("vocabulary": ["y", "z"])"), (Rows{{2, 5, 0}, {2, 3, 0}, {0, 3, 0}, {1, 3, 0}}));
  const Rows hashed = ids(R"("hash_buckets": 1000)");
  EXPECT_EQ(hashed[0][1], hashed[0][0] + 1000);
  EXPECT_EQ(hashed[1][1], hashed[2][1]);
  EXPECT_NE(hashed[1][0], hashed[2][0]);
  EXPECT_REFUSED(Encode(R"("categorical": {"columns": ["a", "b"], "hash_buckets": 2000000000})", kCategories),
                 "ids in all");
}

TEST_F(Encoders, AVocabularyTooLargeToSaveIsRefused) {
  std::string table = "a,label\n";
  for (char c = 'a'; c < 'k'; ++c) table += std::string(1 << 20, c) + ",0\n";
  EXPECT_REFUSED(Encode(R"("categorical": {"columns": ["a"]})", table), "over the limit of 8.0 MiB; keep fewer values");
}

TEST_F(Encoders, TextBecomesPaddedIdsByFrequency) {
  constexpr char kTable[] = "t,label\nThe cat; the END is cut,0\n\"the, cat\",0\n,0\n";
  const LoadedData loaded = Encode(R"("text": {"column": "t", "length": 4})", kTable, "a cat,0\n").value();
  EXPECT_EQ(RowsOf(loaded.train), (Rows{{2, 3, 2, 4, 0}, {2, 3, 0, 0, 0}, {0, 0, 0, 0, 0}}));
  EXPECT_EQ(RowsOf(*loaded.test), (Rows{{1, 3, 0, 0, 0}}));
  EXPECT_EQ(IdCount(loaded), 5);
  EXPECT_EQ(RowsOf(Encode(R"("text": {"column": "t", "length": 3, "max_tokens": 3})", kTable)->train)[1],
            (std::vector<float>{2, 1, 0, 0}));
  const LoadedData hashed = Encode(R"("text": {"column": "t", "length": 3, "hash_buckets": 1})", kTable).value();
  EXPECT_EQ(RowsOf(hashed.train)[1], (std::vector<float>{1, 1, 0, 0}));
  EXPECT_EQ(IdCount(hashed), 2);
}

TEST_F(Encoders, LabelsThatAreNumbersNeedNoClasses) {
  const LoadedData loaded = Labels("{}", {"1", "-3", "2,5", "true"}).value();
  EXPECT_EQ(RowsOf(loaded.train), (Rows{{0, 1}, {0, -3}, {0, 2.5}, {0, 1}}));
  EXPECT_TRUE(loaded.preparation.class_names().empty());
  EXPECT_THAT(loaded.label_range.negative->where, testing::EndsWith("train.csv, line 3"));
  EXPECT_THAT(loaded.label_range.fractional->where, testing::EndsWith("train.csv, line 4"));
  EXPECT_EQ(loaded.label_range.highest->value, 2.5);
  EXPECT_EQ(RowsOf(Encode(R"("numeric": {"columns": ["*"]})", "y1,x,y2\n1,2,3\n", "", R"({"columns": ["y*"]})")->train),
            (Rows{{2, 1, 3}}));
}

TEST_F(Encoders, ClassesAreFoundOrGiven) {
  const LoadedData found = Labels("{}", {"None", "mild", "None", "acute"}).value();
  EXPECT_THAT(found.preparation.class_names(), ElementsAre("None", "acute", "mild"));
  EXPECT_EQ(RowsOf(found.train), (Rows{{0, 0}, {0, 2}, {0, 0}, {0, 1}}));
  const LoadedData given = Labels(R"({"classes": {"no.": 0, "no": 0, "yes": 2}})", {"yes", "no.", "no"}).value();
  EXPECT_THAT(given.preparation.class_names(), ElementsAre("no", "1", "yes"));
  EXPECT_EQ(RowsOf(given.train), (Rows{{0, 2}, {0, 0}, {0, 0}}));
  EXPECT_EQ(RowsOf(Labels(R"({"classes": ["dog", "cat"]})", {"cat", "0"})->train), (Rows{{0, 1}, {0, 0}}));
  EXPECT_EQ(RowsOf(Labels(R"({"classes": ["2", "1"]})", {"1", "2.0"})->train), (Rows{{0, 1}, {0, 0}}));
}

TEST_F(Encoders, LabelsCanBeOneHot) {
  const Rows expected = {{0, 0, 0, 1}, {0, 1, 0, 0}, {0, 0, 1, 0}};
  EXPECT_EQ(RowsOf(Labels(R"({"one_hot": true})", {"2", "0", "1"})->train), expected);
  EXPECT_EQ(RowsOf(Labels(R"({"one_hot": true})", {"c", "a", "b"})->train), expected);
  EXPECT_EQ(RowsOf(*Labels(R"({"one_hot": true, "classes": ["z", "y", "x"]})", {"x", "z", "y"})->test), expected);
  EXPECT_REFUSED(Labels(R"({"one_hot": true})", {"0", "1"}, {"2"}), "the label is 2, not a class from 0 to 1");
}

TEST_F(Encoders, NoStrayLabelBecomesAClass) {
  EXPECT_REFUSED(Labels("{}", {"1", "oops"}), R"(line 3: column "label": "oops" is not a number)");
  EXPECT_REFUSED(Labels("{}", {"oops", "1"}), R"(the label "1" is a number, but the first is "oops")");
  EXPECT_REFUSED(Labels("{}", {"a", "NA"}), "line 3: column \"label\": the label is missing");
  EXPECT_REFUSED(Labels("{}", {"?", "a"}), "line 2: column \"label\": the label is missing");
  EXPECT_REFUSED(Labels("{}", {"a", "b"}, {"c"}),
                 R"(test.csv, line 2: column "label": "c" is not one of the 2 classes: "a", "b")");
  EXPECT_REFUSED(Labels(R"({"classes": ["2", "1"]})", {"0"}), "is not one of");
}

TEST_F(Encoders, ADamagedPreparationIsRefused) {
  const proto::Preparation whole =
      Encode(R"("numeric": {"columns": ["a"], "standardize": true})", "a,label\n1,0\n")->preparation;
  for (const auto damage : std::vector<void (*)(proto::Preparation&)>{
           [](auto& saved) { saved.clear_inputs(); }, [](auto& saved) { saved.set_label_width(0); },
           [](auto& saved) { saved.mutable_inputs(0)->set_shape(0, 2); },
           [](auto& saved) { saved.mutable_inputs(0)->clear_spec(); },
           [](auto& saved) { saved.mutable_inputs(0)->mutable_columns(0)->clear_mean(); }}) {
    proto::Preparation saved = whole;
    damage(saved);
    EXPECT_REFUSED(Preprocessor::Restore(saved, /*with_labels=*/false), "");
  }
}

}  // namespace
}  // namespace halyard
