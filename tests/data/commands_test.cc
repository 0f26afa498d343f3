// halyard predict, evaluate and check.
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "data/testing/writers.h"
#include "tests/harness.h"

namespace halyard {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

using Table = std::vector<Words>;

class Commands : public EndToEnd {
 protected:
  // Makes job.json the example of a table, which the job reads from customers.csv.
  void UseTheTable() {
    WriteTestFile(folder_ / "job.json", ReadTestFile("examples/table.json"));
    WriteTestFile(folder_ / "customers.csv", ReadTestFile("examples/customers.csv"));
  }

  std::string Output(const Words& words) {
    const Finished run = Halyard(words);
    EXPECT_EQ(run.status, 0) << run.output;
    return run.output;
  }

  // For tables with no quotes.
  Table Predict(Words words) {
    words.insert(words.begin(), {"predict", "--out=predicted.csv"});
    Output(words);
    Table table;
    for (const absl::string_view line :
         absl::StrSplit(ReadTestFile(folder_ / "predicted.csv"), '\n', absl::SkipEmpty())) {
      table.push_back(absl::StrSplit(line, ','));
    }
    return table;
  }

  Json Evaluate(Words words) {
    words.insert(words.begin(), {"evaluate", "--json"});
    return ParseJson(Output(words)).value();
  }

  void ExpectRefused(const Words& words, const std::string& message) {
    const Finished run = Halyard(words);
    EXPECT_EQ(run.status, 2) << run.output;
    EXPECT_THAT(run.output, HasSubstr(message));
  }
};

TEST_F(Commands, PredictionsOfATableAreInOrderAndAgreeWithEvaluation) {
  UseTheTable();
  Train("out");
  const Table table = Predict({"out", "customers.csv", "--keep=id,left"});
  ASSERT_EQ(table.size(), 601);
  EXPECT_THAT(table[0], ElementsAre("id", "left", "prediction", "probability", "probability_no", "probability_yes"));
  double loss = 0;
  int correct = 0;
  for (int i = 1; i <= 600; ++i) {
    const Words& row = table[i];
    ASSERT_EQ(row[0], absl::StrCat(1000 + i));
    ASSERT_EQ(row[3], row[row[2] == "no" ? 4 : 5]);
    loss -= std::log(std::stod(row[row[1] == "no" ? 4 : 5]));
    correct += row[1] == row[2];
  }
  const Json scores = Evaluate({"out", "customers.csv"});
  EXPECT_NEAR(scores["metrics"]["loss"], loss / 600, 1e-4);
  EXPECT_DOUBLE_EQ(scores["metrics"]["accuracy"], correct / 600.0);
}

TEST_F(Commands, ARecordIsPreparedAsInTrainingHoweverItIsWrittenAndWithoutTheTrainingData) {
  UseTheTable();
  Train("out");
  const Words all = Predict({"out", "customers.csv"})[1];
  const Words first = absl::StrSplit(Words(absl::StrSplit(ReadTestFile(folder_ / "customers.csv"), '\n'))[1], ',');
  ASSERT_OK(RemoveTree(folder_ / "customers.csv"));
  WriteTestFile(folder_ / "one.txt", absl::StrCat("\xef\xbb\xbfNew\r\nREGION;Plan;Support Calls;monthly-fee;months\r\n",
                                                  first[5], ";", first[4], ";", first[3], ";",
                                                  absl::StrReplaceAll(first[2], {{".", ","}}), ";", first[1], "\r\n"));
  EXPECT_EQ(Predict({"out", "one.txt"}).at(1), all);
  WriteTestFile(folder_ / "one.tfrecord", TfRecord(TfExample({{"months", IntFeature({std::stoi(first[1])})},
                                                              {"monthly_fee", FloatFeature({std::stof(first[2])})},
                                                              {"support_calls", IntFeature({std::stoi(first[3])})},
                                                              {"plan", BytesFeature({first[4]})},
                                                              {"region", BytesFeature({first[5]})}})));
  EXPECT_EQ(Predict({"out/checkpoints/" +
                         std::filesystem::directory_iterator(folder_ / "out/checkpoints")->path().filename().string(),
                     "one.tfrecord"})
                .at(1),
            all);
}

TEST_F(Commands, AFileWithNoHeaderMayLackItsLabels) {
  UseTheTable();
  Train("out", {R"(data.columns=["id", "months", "monthly_fee", "support_calls", "plan", "region", "left"])"});
  WriteTestFile(folder_ / "with.csv", "7, 2, 15.5, 9, basic, north, no\n");
  WriteTestFile(folder_ / "without.csv", "a title\n7, 2, 15.5, 9, basic, north\n");
  const Table table = Predict({"out", "with.csv", "--keep=id"});
  EXPECT_EQ(table.at(1).at(1), "yes");
  EXPECT_EQ(Predict({"out", "without.csv", "--keep=id", "--skip_lines=1"}), table);
}

TEST_F(Commands, KeptTextIsNeverAFormula) {
  UseTheTable();
  Train("out");
  std::string table = "months,monthly_fee,support_calls,plan,region,@note\n";
  for (const char* note : {"=1+1", "-5.5", "-5+5", "+x", "\"a,\"\"b\"\"\"", "a;=b"})
    absl::StrAppend(&table, "1,1,1,gold,east,", note, "\n");
  WriteTestFile(folder_ / "new.csv", table);
  const Words lines = absl::StrSplit(Output({"predict", "out", "new.csv", "--keep=*note"}), '\n', absl::SkipEmpty());
  EXPECT_THAT(lines, ElementsAre(StartsWith("'@note,"), StartsWith("'=1+1,"), StartsWith("-5.5,"), StartsWith("'-5+5,"),
                                 StartsWith("'+x,"), StartsWith("\"a,\"\"b\"\"\","), StartsWith("\"a;=b\","),
                                 R"(note: column "plan" has 6 values outside its vocabulary, such as "gold")"));
}

TEST_F(Commands, ABadRecordEndsPredictionOrKeepsItsRow) {
  UseTheTable();
  Train("out");
  WriteTestFile(folder_ / "new.csv",
                "id,months,monthly_fee,support_calls,plan,region\n1,x,1,1,plus,east\n2\n3,1,1,1,plus,east\n");
  ExpectRefused({"predict", "out", "new.csv", "--out=predicted.csv"},
                R"(new.csv, line 2: column "months": "x" is not a number)");
  EXPECT_FALSE(Exists(folder_ / "predicted.csv"));
  const Table table = Predict({"out", "new.csv", "--keep=id", "--max_bad_records=2"});
  EXPECT_THAT(table.at(1), ElementsAre("1", "", "", "", ""));
  EXPECT_THAT(table.at(2), ElementsAre("", "", "", "", ""));
  EXPECT_THAT(table.at(3), ElementsAre("3", testing::Ne(""), testing::_, testing::_, testing::_));
}

TEST_F(Commands, MistakesInPredictAndEvaluateAreNamed) {
  UseTheTable();
  Train("out");
  WriteTestFile(folder_ / "a.png", Png(PlainImage({1, 1}, {0})));
  WriteTestFile(folder_ / "few.csv", "months,monthly_fee,support_calls,plan,region\n1,1,1,plus,east\n");
  ExpectRefused({"predict", "out"}, "takes a job folder and files");
  ExpectRefused({"predict", "absent", "few.csv"}, "absent does not exist");
  ExpectRefused({"predict", "out", "few.csv", "--keep=id"}, R"(no column "id")");
  ExpectRefused({"predict", "out", "*.csv", "--out=few.csv"}, "would overwrite the input");
  ExpectRefused({"predict", "out", "few.csv", "--out=out"}, "is not a plain file");
  ExpectRefused({"predict", "out", "few.csv", "--top=3"}, "from 1 to 2");
  ExpectRefused({"predict", "out", "few.csv", "--format=xlsx"}, "give --format=csv");
  ExpectRefused({"predict", "out", "a.png"}, "not trained on images");
  ExpectRefused({"predict", "out", "a.png", "--decimal=,"}, "--decimal is for tables");
  ExpectRefused({"evaluate", "out", "few.csv"}, R"(no column "left")");
  ExpectRefused({"evaluate", "out", "--set=test"}, "the job has no test data");
  ExpectRefused({"evaluate", "out", "--skip_lines=1"}, "none is given");
  WriteTestFile(folder_ / "out/job.json",
                absl::StrReplaceAll(ReadTestFile(folder_ / "out/job.json"), {{"\"units\": 16", "\"units\": 17"}}));
  ExpectRefused({"predict", "out", "few.csv"}, "does not hold the variables of the model");
}

TEST_F(Commands, EvaluationRepeatsTheRunsOwn) {
  const Json images = Train("images");
  const Json again = Evaluate({"images"});
  EXPECT_EQ(again["examples"], 1100);
  EXPECT_NEAR(again["metrics"]["loss"], images["metrics"]["val_loss"], 1e-6);
  EXPECT_EQ(Evaluate({"images", "test-images", "--labels=test-labels"})["metrics"], again["metrics"]);
  UseTheTable();
  const Json table = Train("table");
  EXPECT_NEAR(Evaluate({"table"})["metrics"]["auc"], table["metrics"]["val_auc"], 1e-6);
  EXPECT_EQ(Evaluate({"table", "--set=train"})["examples"], 480);
  EXPECT_THAT(Output({"evaluate", "table"}), ContainsRegex("on 120 examples of data.validation\nloss "));
}

TEST_F(Commands, ImagesOfAnySizeAreClassifiedByAModelOfPixelsWithLogits) {
  Train("out", {R"(data.label.classes=["nw", "ne", "sw", "se"])", "model.layers.output.dense.activation=null",
                "model.loss.from_logits=true"});
  const Words classes = {"nw", "ne", "sw", "se"};
  for (int quarter = 0; quarter < 4; ++quarter) {
    const int side = 12 * (quarter + 1);
    Image image = PlainImage({side, side}, {90});
    for (int i = 0; i < side * side; ++i)
      image.values[i] += 60 * (i / side * 2 / side * 2 + i % side * 2 / side == quarter);
    WriteTestFile(folder_ / "photos" / classes[quarter] / "a.png", quarter < 2 ? Png(image) : Jpeg(image));
  }
  const Table table = Predict({"out", "photos"});
  ASSERT_EQ(table.size(), 5);
  EXPECT_THAT(table[0], ElementsAre("file", "prediction", "probability", "probability_nw", "probability_ne",
                                    "probability_sw", "probability_se"));
  for (const Words& row : std::span(table).subspan(1)) {
    EXPECT_THAT(row[0], testing::EndsWith("photos/" + row[1] + "/a.png"));
    EXPECT_NEAR(std::stod(row[3]) + std::stod(row[4]) + std::stod(row[5]) + std::stod(row[6]), 1, 1e-5);
  }
  const Table top = Predict({"out", "photos/sw/a.png", "photos/n?/*.png", "--top=2"});
  EXPECT_THAT(top[0], ElementsAre("file", "prediction", "probability", "prediction_2", "probability_2"));
  EXPECT_THAT((Words{top.at(1)[1], top.at(2)[1], top.at(3)[1]}), ElementsAre("sw", "ne", "nw"));
  EXPECT_EQ(Evaluate({"out", "photos"})["metrics"]["accuracy"], 1);
}

TEST_F(Commands, NumbersAndSeveralLabelsGetAColumnEach) {
  WriteTestFile(folder_ / "t.csv", "x,up,down\n0,0,1\n1,1,0\n");
  WriteTestFile(folder_ / "job.json", R"({
      "data": {"train": {"csv": {"files": "t.csv"}}, "inputs": [{"numeric": {"columns": ["x"]}}], "label": {"columns": ["up", "down"]}},
      "model": {"layers": [{"dense": {"units": 2}}], "loss": "mse"},
      "optimizer": {"type": "sgd", "learning_rate": 0.5}, "training": {"epochs": 200}})");
  Train("numbers");
  const Table numbers = Predict({"numbers", "t.csv"});
  EXPECT_THAT(numbers[0], ElementsAre("prediction_up", "prediction_down"));
  EXPECT_NEAR(std::stod(numbers.at(2)[0]), 1, 1e-3);
  Train("labels", {R"(model.loss={"type": "binary_crossentropy", "from_logits": true})"});
  const Table labels = Predict({"labels", "t.csv"});
  EXPECT_THAT(labels[0], ElementsAre("probability_up", "probability_down"));
  EXPECT_NEAR(std::stod(labels.at(1)[1]), 0.9, 0.1);
  ExpectRefused({"predict", "numbers", "t.csv", "--top=1"}, "does not pick one");
}

TEST_F(Commands, CheckDescribesAJobAndTrainsNothing) {
  const std::string output = Output({"check", "--job=job.json", LocalCluster(2, 2)});
  EXPECT_THAT(output, AllOf(ContainsRegex("train +1,001"), ContainsRegex("input +\\(12, 12\\) +uint8"),
                            ContainsRegex("edges +conv2d +\\(10, 10, 16\\) +160\n"), HasSubstr("52,004 parameters"),
                            ContainsRegex("shard 1 +ps 1 +[0-9.]+ KiB +hidden/kernel \\(part\\)"),
                            ContainsRegex("replica 1 +worker 1"), HasSubstr("job.json is valid")));
  EXPECT_FALSE(Exists(folder_ / "runs"));
  ExpectRefused({"check", "--job=job.json", "model.layers.output.dense.units=3"}, "has label 3");
  ExpectRefused({"check", "--job=job.json", "training.warm_start=absent"}, "absent");
  ExpectRefused({"check", "--job=job.json", LocalCluster(1, 1), "topology.ps=2"}, "the cluster has 1 ps");
  EXPECT_THAT(
      Output({"check", "--job=job.json",
              R"(tune={"max_trials": 3, "space": {"model.layers.edges.conv2d.kernel_size": {"choice": [3, 5, 13]}}})"}),
      AllOf(HasSubstr("13} would fail"), HasSubstr("from 33,828 to 52,004 parameters")));
}

}  // namespace
}  // namespace halyard
