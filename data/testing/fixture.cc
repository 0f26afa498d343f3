#include "data/testing/fixture.h"

#include <cstdlib>

#include "data/numbers.h"
#include "data/testing/data_spec_text.h"

namespace halyard {

DataTest::DataTest() { setenv("TMPDIR", folder_.c_str(), /*replace=*/1); }

absl::StatusOr<LoadedData> DataTest::Load(absl::string_view json) const {
  ASSIGN_OR_RETURN(const proto::Data data, DataSpecFromText(json, folder_));
  return LoadData(data, {.quiet = true});
}

Rows DataTest::TrainingRows(absl::string_view json) const {
  const absl::StatusOr<LoadedData> loaded = Load(json);
  EXPECT_OK(loaded);
  return loaded.ok() ? RowsOf(loaded->train) : Rows();
}

Rows RowsOf(const Dataset& dataset) {
  const Examples examples = dataset.examples();
  Rows rows(examples.count);
  for (int64_t i = 0; i < examples.count; ++i) {
    for (const Input& input : examples.inputs) {
      const NumberType type = input.type == ElementType::kUint8   ? proto::ArrayInput::uint8
                              : input.type == ElementType::kInt32 ? proto::ArrayInput::int32
                                                                  : proto::ArrayInput::float32;
      const char* start = static_cast<const char*>(examples.features) + i * examples.row_bytes + input.offset;
      ForEachNumber(type, AsBytes(start, input.bytes()), [&](int64_t, float value) { rows[i].push_back(value); });
    }
    const float* labels = examples.labels + i * examples.label_width;
    rows[i].insert(rows[i].end(), labels, labels + examples.label_width);
  }
  return rows;
}

}  // namespace halyard
