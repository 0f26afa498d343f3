#pragma once

#include "nn/backend/device.h"
#include "nn/model.h"

namespace halyard {

inline constexpr char kFromLogits[] = R"({"type": "sparse_categorical_crossentropy", "from_logits": true})";

struct Case {
  // Of the data's first input, which is named "input". Empty for none.
  Shape input;
  std::string layers;
  std::string loss = kFromLogits;
  int label_width = 1;
  int rows = 6;
  ElementType type = ElementType::kFloat32;
  // Further inputs. In one with "padded" in its name, about a third of the ids or steps are zeros.
  std::vector<Input> others;
  // Further fields of the model.
  std::string rest = R"("metrics": ["accuracy"])";
};

// A job's model section, from the text between its braces.
absl::StatusOr<proto::Model> ParseModel(const std::string& fields);

// Gives the inputs their places in a row, one after another.
Examples ExamplesOf(std::vector<Input> inputs);

// A model with random variables and data.
class Problem {
 public:
  explicit Problem(const Case& c);

  Model Build(Pass pass, bool fuse = true) const { return BuildModel(spec, examples, rows_, pass, fuse).value(); }

  Batch Rows(int first, int count) const { return {std::span(order_).subspan(first, count), 0.25, 77, 1000 + first}; }

  proto::Model spec;
  Examples examples;
  std::vector<float> variables;
  std::vector<uint8_t> features;
  std::vector<float> labels;

 private:
  int rows_;
  std::vector<uint32_t> order_;
};

}  // namespace halyard
