#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "proto/data.pb.h"
#include "proto/model.pb.h"

namespace halyard {

// What `predict` writes of a model's outputs: a class with probabilities, a probability for each of several labels, or
// plain numbers.
class PredictionColumns {
 public:
  // With `top`, only so many of the likeliest classes are written.
  static absl::StatusOr<PredictionColumns> For(const proto::Loss& loss, const proto::Preparation& preparation,
                                               int outputs, std::optional<int> top);

  const std::vector<std::string>& names() const { return names_; }

  // Adds the cells of one example, whose outputs it may change.
  void Append(std::span<float> outputs, std::string& row);

 private:
  void AppendClasses(std::span<const float> probabilities, std::string& row);

  std::vector<std::string> names_;
  // Empty unless the model picks one of these. Each is a cell, ready to be written.
  std::vector<std::string> classes_;
  bool needs_sigmoid_ = false;
  bool needs_softmax_ = false;
  std::optional<int> top_;
  std::vector<int> ranking_;
};

}  // namespace halyard
