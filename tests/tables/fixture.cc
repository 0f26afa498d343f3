#include "tests/tables/fixture.h"

#include <cmath>

#include "base/random.h"
#include "storage/checkpoint_store.h"

namespace halyard {
namespace {

constexpr char kJob[] = R"({
  "data": {
    "train": {"csv": {"files": "train.csv"}},
    "validation": {"csv": {"files": "test.csv"}},
    "inputs": [{"name": "who", "ids": {"columns": ["user", "item"]}},
               {"name": "what", "ids": {"columns": ["tags"], "separator": "|", "length": 3}}]
  },
  "model": {
    "layers": [
      {"name": "pair", "inputs": ["who"], "embedding": {"output_dim": 20, "sparse": true}},
      {"name": "tags", "inputs": ["what"], "embedding": {"output_dim": 20, "sparse": true, "combiner": "mean"}},
      {"name": "all", "inputs": ["pair", "tags"], "concatenate": {"axis": 1}},
      {"name": "dots", "dot_interaction": {}},
      {"name": "flat", "inputs": ["all"], "flatten": {}},
      {"inputs": ["dots", "flat"], "concatenate": {}},
      {"name": "hidden", "dense": {"units": 16, "activation": "relu"}},
      {"dropout": {"rate": 0.1}},
      {"name": "out", "dense": {"units": 1, "activation": "sigmoid"}}
    ],
    "loss": "binary_crossentropy",
    "metrics": ["accuracy"]
  },
  "optimizer": {"type": "adam", "learning_rate": 0.01},
  "training": {"epochs": 2, "batch_size": 100},
  "topology": {"threads_per_replica": 1}
})";

// A click depends on the item and on the first tag.
std::string Clicks(int examples, uint64_t seed) {
  std::string table = "user,item,tags,label\n";
  for (int example = 0; example < examples; ++example) {
    const auto draw = [&](int column, double ids) -> uint64_t {
      return std::pow(ids, RandomUnit(RandomBits(seed, example), column));
    };
    const uint64_t item = draw(1, 100), tag = draw(2, 12);
    const std::string tags = absl::StrCat("t", tag, example % 3 == 0 ? "" : absl::StrCat("|other tag ", draw(3, 9)));
    absl::StrAppend(&table, UINT64_MAX - draw(0, 1e7), ",item", item, ",", tags, ",", item % 2 == 0 || tag == 1, "\n");
  }
  return table;
}

}  // namespace

WithTables::WithTables() {
  WriteTestFile(folder_ / "job.json", kJob);
  WriteTestFile(folder_ / "train.csv", Clicks(4001, 1));
  WriteTestFile(folder_ / "test.csv", Clicks(700, 2));
}

Checkpoint WithTables::Last(const std::string& name) const {
  return CheckpointStore(folder_ / name).OpenNewestWhole().value().value();
}

WithTables::Rows WithTables::RowsOf(const std::string& name, int table) const {
  Rows rows;
  EXPECT_OK(Last(name).tables().Rows(table)->ForEach([&](const Row& row) {
    if (!row.admitted()) return absl::OkStatus();
    std::vector<float>& values = rows[absl::StrCat(row.id.key.column(), ":", row.id.key.Spelling())];
    values.resize(row.values.size() / sizeof(float));
    row.values.copy(reinterpret_cast<char*>(values.data()), row.values.size());
    return absl::OkStatus();
  }));
  return rows;
}

}  // namespace halyard
