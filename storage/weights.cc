#include "storage/weights.h"

#include <cstring>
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

  bool IsTable(const std::string& name) const override {
    return checkpoint_.manifest().variables(indices_.at(name)).has_table();
  }

  absl::Status ReadRows(const std::string& name, const RowVisitor& visit) const override {
    std::vector<float> values(ShapeOf(name)[0]);
    const int table = checkpoint_.layout().TableNumberOf(indices_.at(name));
    return checkpoint_.tables().Rows(table)->ForEach([&](const Row& row) {
      if (!row.admitted()) return absl::OkStatus();
      std::memcpy(values.data(), row.values.data(), std::span(values).size_bytes());
      return visit(row.id.key, values);
    });
  }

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

absl::Status Weights::ReadMatrixRows(const std::string& name, const RowVisitor& visit) const {
  const Shape shape = ShapeOf(name);
  const size_t width = shape.back();
  // A piece may end within a row.
  std::vector<float> values;
  int64_t number = 0;
  for (const Range piece : Range{0, ElementCount(shape)}.Pieces(kPieceFloats)) {
    values.resize(values.size() + piece.size());
    RETURN_IF_ERROR(Read(name, piece, &values[values.size() - piece.size()]));
    size_t used = 0;
    for (; used + width <= values.size(); used += width, ++number) {
      RETURN_IF_ERROR(visit(Key::OfUnsigned(0, number), std::span(values).subspan(used, width)));
    }
    values.erase(values.begin(), values.begin() + used);
  }
  return absl::OkStatus();
}

std::unique_ptr<Weights> WeightsOf(Checkpoint checkpoint) {
  return std::make_unique<CheckpointWeights>(std::move(checkpoint));
}

}  // namespace halyard
