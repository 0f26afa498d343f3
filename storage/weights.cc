#include "storage/weights.h"

#include <map>

namespace halyard {
namespace {

class CheckpointWeights : public Weights {
 public:
  explicit CheckpointWeights(Checkpoint checkpoint) : checkpoint_(std::move(checkpoint)) {
    for (const proto::Variable& variable : checkpoint_.manifest().variables()) {
      indices_.emplace(variable.name(), names_.size());
      names_.push_back(variable.name());
    }
  }

  std::vector<std::string> Names() const override { return names_; }

  Shape ShapeOf(const std::string& name) const override {
    const auto& shape = checkpoint_.manifest().variables(indices_.at(name)).shape();
    return {shape.begin(), shape.end()};
  }

  absl::Status Read(const std::string& name, Range indices, float* values) const override {
    const int64_t begin = checkpoint_.layout().range(indices_.at(name)).begin;
    return checkpoint_.ReadPiece(indices_.at(name), 0, {begin + indices.begin, begin + indices.end}, values);
  }

 private:
  Checkpoint checkpoint_;
  std::vector<std::string> names_;
  std::map<std::string, int> indices_;
};

}  // namespace

std::unique_ptr<Weights> WeightsOf(Checkpoint checkpoint) {
  return std::make_unique<CheckpointWeights>(std::move(checkpoint));
}

}  // namespace halyard
