#include "nn/testing/problem.h"

#include <cstring>

#include "absl/strings/match.h"
#include "job/model_spec.h"
#include "job/proto_json.h"
#include "optim/initializer.h"

namespace halyard {
namespace {

void Fill(const Input& input, uint64_t key, int example, uint8_t* to) {
  const int64_t count = ElementCount(input.shape);
  for (int64_t i = example * count; i < (example + 1) * count; ++i, to += ElementBytes(input.type)) {
    const int64_t step = input.id_count > 0 ? i : i / input.shape.back();
    const bool padding = absl::StrContains(input.name, "padded") && RandomBits(~key, step) % 3 == 0;
    const int32_t whole = padding ? 0 : RandomBits(key, i) % (input.id_count > 0 ? input.id_count : 256);
    const float real = padding || input.id_count > 0 ? whole : 2 * RandomUnit(key, i) - 1;
    if (input.type == ElementType::kUint8) *to = whole;
    if (input.type == ElementType::kInt32) std::memcpy(to, &whole, sizeof whole);
    if (input.type == ElementType::kFloat32) std::memcpy(to, &real, sizeof real);
  }
}

}  // namespace

absl::StatusOr<proto::Model> ParseModel(const std::string& fields) {
  ASSIGN_OR_RETURN(Json json, ParseJson(absl::StrCat("{", fields, "}")));
  Expand(json, *proto::Model::descriptor(), "/");
  NameLayers(json);
  proto::Job job;
  RETURN_IF_ERROR(FromJson(json, *job.mutable_model()));
  RETURN_IF_ERROR(CompleteModel(job));
  FillSchemaDefaults(job);
  return job.model();
}

Examples ExamplesOf(std::vector<Input> inputs) {
  Examples examples = {.inputs = std::move(inputs)};
  for (Input& input : examples.inputs) {
    input.offset = examples.row_bytes;
    examples.row_bytes += examples.inputs.size() > 1 ? RoundUp<int64_t>(input.bytes(), sizeof(float)) : input.bytes();
  }
  return examples;
}

Problem::Problem(const Case& c)
    : spec(ParseModel(absl::StrCat(R"("layers": [)", c.layers, R"(], "loss": )", c.loss, ",", c.rest)).value()),
      rows_(c.rows) {
  std::vector<Input> inputs = c.others;
  if (!c.input.empty()) inputs.insert(inputs.begin(), {"input", c.input, c.type});
  examples = ExamplesOf(inputs);
  examples.count = 2 * c.rows;
  features.resize(examples.count * examples.row_bytes);
  for (int example = 0; example < examples.count; ++example) {
    uint64_t key = 1;
    for (const Input& input : examples.inputs) {
      Fill(input, std::exchange(key, key + 10), example, &features[example * examples.row_bytes + input.offset]);
    }
  }
  const bool sparse = spec.loss().type() == proto::Loss::sparse_categorical_crossentropy;
  const bool whole = c.label_width == 1 || spec.loss().type() == proto::Loss::binary_crossentropy;
  for (int i = 0; i < examples.count * c.label_width; ++i) {
    labels.push_back(whole ? RandomBits(2, i) % (sparse ? 5 : 2) : RandomUnit(2, i));
  }
  examples.features = features.data();
  examples.label_width = c.label_width;
  examples.labels = labels.data();
  for (int row = 0; row < c.rows; ++row) order_.push_back(examples.count - 1 - 2 * row);
  const Layout layout = Build(Pass::kTraining).layout;
  variables.resize(layout.size());
  Initialize(layout, 1, {0, layout.size()}, variables.data());
  for (size_t i = 0; i < variables.size(); ++i) variables[i] += (RandomUnit(3, i) - 0.5) * 0.02;
}

}  // namespace halyard
