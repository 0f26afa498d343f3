#pragma once

#include "job/job.h"
#include "nn/backend/device.h"
#include "nn/model.h"
#include "optim/initializer.h"

namespace halyard {

inline constexpr char kFromLogits[] = R"({"type": "sparse_categorical_crossentropy", "from_logits": true})";

struct Case {
  Shape input;
  std::string layers;
  std::string loss = kFromLogits;
  int label_width = 1;
  int rows = 6;
  ElementType type = ElementType::kFloat32;
};

// A model with random variables and data.
class Problem {
 public:
  explicit Problem(const Case& c) : rows_(c.rows) {
    const std::string text =
        absl::StrCat(R"({"data": {"train": {"idx": {"images": "-", "labels": "-"}}}, "optimizer": "sgd",
        "training": {"epochs": 1}, "model": {"layers": [)",
                     c.layers, R"(], "loss": )", c.loss, "}}");
    spec_ = ParseJob(ParseJson(text).value(), "/").value().model();
    const int count = 2 * c.rows;
    for (int i = 0; i < count * ElementCount(c.input); ++i) {
      floats_.push_back(2 * RandomUnit(1, i) - 1);
      bytes_.push_back(RandomBits(1, i));
    }
    for (int i = 0; i < count * c.label_width; ++i) {
      labels_.push_back(c.label_width == 1 ? RandomBits(2, i) % (c.loss == kFromLogits ? 5 : 2) : RandomUnit(2, i));
    }
    const void* features = c.type == ElementType::kUint8 ? static_cast<void*>(bytes_.data()) : floats_.data();
    examples = Examples::Of(c.input, c.type);
    examples.count = count;
    examples.features = features;
    examples.label_width = c.label_width;
    examples.labels = labels_.data();
    for (int row = 0; row < c.rows; ++row) order_.push_back(count - 1 - 2 * row);
    const Layout layout = Build(Pass::kTraining).layout;
    variables.resize(layout.size());
    Initialize(layout, 1, {0, layout.size()}, variables.data());
    for (size_t i = 0; i < variables.size(); ++i) variables[i] += (RandomUnit(3, i) - 0.5) * 0.02;
  }

  Model Build(Pass pass, bool fuse = true) const { return BuildModel(spec_, examples, rows_, pass, fuse).value(); }

  Batch Rows(int first, int count) const { return {std::span(order_).subspan(first, count), 0.25, 77, 1000 + first}; }

  Examples examples;
  std::vector<float> variables;

 private:
  int rows_;
  proto::Model spec_;
  std::vector<float> floats_;
  std::vector<uint8_t> bytes_;
  std::vector<float> labels_;
  std::vector<uint32_t> order_;
};

}  // namespace halyard
