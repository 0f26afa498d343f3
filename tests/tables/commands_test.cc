// The commands that read a model with tables, and warm starts from one.
#include "absl/strings/str_split.h"
#include "tests/tables/fixture.h"

namespace halyard {
namespace {

using testing::HasSubstr;

class TableCommands : public WithTables {
 protected:
  std::string Output(const Words& words, int status = 0) {
    const Finished run = Halyard(words);
    EXPECT_EQ(run.status, status) << run.output;
    return run.output;
  }

  static std::vector<float> Numbers(absl::string_view line, size_t from) {
    const Words cells = absl::StrSplit(line, ',');
    std::vector<float> numbers;
    for (const std::string& cell : std::span(cells).subspan(from)) numbers.push_back(std::stof(cell));
    return numbers;
  }
};

TEST_F(TableCommands, EvaluateAndPredictAsTheRunDid) {
  for (const std::string admission : {"1", "3"}) {
    const Json result =
        Train("out" + admission, {"model.layers.pair.embedding.admit_after=" + admission, "checkpoint.every_steps=13"});
    Output({"predict", "out" + admission, "test.csv", "--keep=label", "--out=predictions.csv"});
    const Words lines = absl::StrSplit(ReadTestFile(folder_ / "predictions.csv"), '\n', absl::SkipEmpty());
    double loss = 0;
    for (const std::string& line : std::span(lines).subspan(1)) {
      const std::vector<float> cells = Numbers(line, 0);
      loss -= std::log(std::clamp<double>(cells[0] == 1 ? cells.back() : 1 - cells.back(), 1e-7, 1)) / 700;
    }
    EXPECT_NEAR(loss, result["metrics"]["val_loss"], 1e-4);
    EXPECT_THAT(Output({"evaluate", "out" + admission, "test.csv"}),
                HasSubstr(absl::StrCat(result["metrics"]["val_accuracy"].get<double>()).substr(0, 4)));
  }
  EXPECT_THAT(Output({"check", "--job=job.json"}), HasSubstr("20 for each id"));
}

TEST_F(TableCommands, ShowLookUpAndExport) {
  WriteTestFile(folder_ / "train.csv", ReadTestFile(folder_ / "train.csv") + "5,=1+1,t1,0\n");
  Train("out");
  const Rows rows = RowsOf("out", 0);
  EXPECT_THAT(Output({"ckpt", "show", "out"}), HasSubstr(absl::StrCat("(", rows.size(), ", 20)")));
  const Words lines =
      absl::StrSplit(Output({"ckpt", "row", "out", "--table=pair", "--column=item", "--id=item2"}), '\n');
  const std::vector<float>& row = rows.at("1:item2");
  EXPECT_EQ(Numbers(lines.at(1), 1), std::vector(row.begin(), row.begin() + 20));
  EXPECT_EQ(Numbers(lines.at(3), 1), std::vector(row.begin() + 40, row.end()));
  Output({"ckpt", "row", "out", "--table=tags", "--id=other tag 1"});
  EXPECT_THAT(Output({"ckpt", "row", "out", "--table=pair", "--column=user", "--id=item2"}, 1),
              HasSubstr("has no row"));
  EXPECT_THAT(Output({"ckpt", "row", "out", "--table=pair", "--id=item2"}, 2), HasSubstr("--column=user"));
  EXPECT_THAT(Output({"ckpt", "row", "out", "--id=item2"}, 2), HasSubstr("the model has pair, tags"));

  Output({"ckpt", "export", "out", "--table=pair", "--out=pair.csv"});
  const std::string table = ReadTestFile(folder_ / "pair.csv");
  EXPECT_EQ(std::ranges::count(table, '\n'), rows.size() + 1);
  EXPECT_THAT(table, HasSubstr("item,item2," + lines[1].substr(strlen("value,")) + "\n"));
  EXPECT_THAT(table, testing::AllOf(HasSubstr("user,18446744073709551614,"), HasSubstr("item,'=1+1,")));
  EXPECT_THAT(Output({"ckpt", "export", "out", "--out=model.onnx"}, 2), HasSubstr("sparse table"));
}

TEST_F(TableCommands, WarmStartFromAFolderOrItsExport) {
  Train("first");
  Output({"ckpt", "export", "first", "--out=first.safetensors"});
  for (const std::string source : {"first", "first.safetensors"}) {
    Train("from-" + source, {LocalCluster(3, 1), "training.warm_start=" + source, "model.layers.pair.trainable=false",
                             "training.max_steps=9", "checkpoint.every_steps=4", kLittleMemory});
  }
  EXPECT_TRUE(Identical("from-first", "from-first.safetensors"));
  EXPECT_GT(ReadJson("from-first/result.json")["metrics"]["val_accuracy"], 0.9);
  // A frozen table comes last, and keeps its values with no optimizer state.
  Rows expected = RowsOf("first", 0);
  for (auto& [id, values] : expected) std::fill(values.begin() + 20, values.end(), 0);
  EXPECT_TRUE(RowsOf("from-first", 1) == expected);
}

TEST_F(TableCommands, WarmStartFromADenseEmbedding) {
  const Words dense = {R"(data.inputs=[{"categorical": {"columns": ["item"]}}])", R"(model.layers=[
      {"name": "e", "embedding": {"output_dim": 3}}, {"flatten": {}}, {"dense": {"units": 1, "activation": "sigmoid"}}])"};
  const double loss = Train("dense", dense)["metrics"]["val_loss"];
  EXPECT_NEAR(Train("sparse", {dense[0], dense[1], "model.layers.e.embedding.sparse=true", "training.warm_start=dense",
                               "optimizer.learning_rate=1e-12"})["metrics"]["val_loss"],
              loss, 1e-6);
}

}  // namespace
}  // namespace halyard
