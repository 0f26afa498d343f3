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
  const int64_t width = shape.back();
  // A piece may end within a row, whose start is then held over.
  std::vector<float> values(width + kPieceFloats);
  int64_t held = 0;
  Range piece;
  for (int64_t number = 0; number < shape[0];) {
    // Counted in rows, since the matrix may have more values than ElementCount can tell.
    const int64_t unread = std::min(shape[0] - number, kPieceFloats) * width - held;
    piece = {piece.end, piece.end + std::min(unread, kPieceFloats)};
    RETURN_IF_ERROR(Read(name, piece, &values[held]));
    const float* row = values.data();
    for (held += piece.size(); held >= width; held -= width, row += width) {
      RETURN_IF_ERROR(visit(Key::OfUnsigned(0, number++), std::span(row, width)));
    }
    std::memmove(values.data(), row, held * sizeof(float));
  }
  return absl::OkStatus();
}

std::unique_ptr<Weights> WeightsOf(Checkpoint checkpoint) {
  return std::make_unique<CheckpointWeights>(std::move(checkpoint));
}

}  // namespace halyard
