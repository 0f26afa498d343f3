#include "storage/inspect.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "tensor/shape.h"

namespace halyard {
namespace {

struct Array {
  int variable;
  int plane;
};

std::map<std::string, Array> ArraysOf(const proto::Manifest& manifest) {
  std::map<std::string, Array> arrays;
  for (int variable = 0; variable < manifest.variables_size(); ++variable) {
    for (int plane = 0; plane < manifest.planes_size(); ++plane) {
      arrays[ArrayName(manifest, variable, plane)] = {variable, plane};
    }
  }
  return arrays;
}

void AddDifferences(std::span<const float> values, const float* others, Difference& difference) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::bit_cast<uint32_t>(values[i]) == std::bit_cast<uint32_t>(others[i])) continue;
    ++difference.count;
    const double gap = std::abs(double{values[i]} - others[i]);
    difference.largest = std::max<double>(difference.largest, std::isnan(gap) ? INFINITY : gap);
  }
}

absl::Status CompareValues(const Checkpoint& a, Array in_a, const Checkpoint& b, Array in_b, Difference& difference) {
  const int64_t shift = b.layout().range(in_b.variable).begin - a.layout().range(in_a.variable).begin;
  std::vector<float> others;
  return a.Read(in_a.variable, in_a.plane, [&](Range range, std::span<const float> values) {
    others.resize(values.size());
    RETURN_IF_ERROR(b.ReadPiece(in_b.variable, in_b.plane, {range.begin + shift, range.end + shift}, others.data()));
    AddDifferences(values, others.data(), difference);
    return absl::OkStatus();
  });
}

// `values` has the table's width.
void CopyPlane(const Row& row, int plane, std::span<float> values) {
  std::memcpy(values.data(), row.values.data() + plane * values.size_bytes(), values.size_bytes());
}

std::unique_ptr<RowCursor> RowsOf(const Checkpoint& checkpoint, int variable) {
  return checkpoint.tables().Rows(checkpoint.layout().TableNumberOf(variable));
}

absl::Status CompareRows(const Checkpoint& a, Array in_a, const Checkpoint& b, Array in_b, Difference& difference) {
  const proto::Variable& table = a.manifest().variables(in_a.variable);
  const std::unique_ptr<RowCursor> cursors[] = {RowsOf(a, in_a.variable), RowsOf(b, in_b.variable)};
  std::vector<float> values(table.shape(0)), others(table.shape(0));
  for (Row x, y;;) {
    ASSIGN_OR_RETURN(const bool has_x, cursors[0]->Next(x));
    ASSIGN_OR_RETURN(const bool has_y, cursors[1]->Next(y));
    if (!has_x && !has_y) return absl::OkStatus();
    if (has_x != has_y || x.id.key != y.id.key) {
      const bool only_in_a = has_x && (!has_y || x.id.key < y.id.key);
      difference.mismatch = absl::StrCat("not the same ids; the first is only in ", only_in_a ? "A" : "B");
    } else if (x.sightings != y.sightings || (table.table().has_evict_after_steps() && x.step != y.step)) {
      difference.mismatch = "an id was not seen in the same steps";
    }
    if (!difference.mismatch.empty()) return absl::OkStatus();
    if (!x.admitted() || !y.admitted()) continue;
    CopyPlane(x, in_a.plane, values);
    CopyPlane(y, in_b.plane, others);
    AddDifferences(values, others.data(), difference);
  }
}

std::string ShapeOf(const proto::Variable& variable) {
  return variable.has_table() ? absl::StrCat("(rows, ", variable.shape(0), ")") : ShapeText(variable.shape());
}

// Sums are taken about the first value, which keeps the variance exact for values far from zero.
class Summary {
 public:
  void Add(std::span<const float> values) {
    for (const double value : values) {
      if (!std::isfinite(value)) {
        ++found_.non_finite;
        continue;
      }
      if (count_++ == 0) origin_ = value;
      found_.min = std::min(found_.min, value);
      found_.max = std::max(found_.max, value);
      sum_ += value - origin_;
      squares_ += (value - origin_) * (value - origin_);
    }
  }

  Statistics Result() const {
    Statistics found = found_;
    found.mean = origin_ + sum_ / count_;
    found.deviation = std::sqrt(std::max(squares_ / count_ - sum_ / count_ * sum_ / count_, 0.0));
    return found;
  }

 private:
  Statistics found_ = {.min = INFINITY, .max = -INFINITY};
  double count_ = 0;
  double origin_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

}  // namespace

std::string ArrayName(const proto::Manifest& manifest, int variable, int plane) {
  return manifest.variables(variable).name() + (plane == 0 ? "" : ":" + manifest.planes(plane));
}

absl::StatusOr<Statistics> Describe(const Checkpoint& checkpoint, int variable, int plane) {
  Summary summary;
  RETURN_IF_ERROR(checkpoint.Read(variable, plane, [&](Range, std::span<const float> values) {
    summary.Add(values);
    return absl::OkStatus();
  }));
  return summary.Result();
}

absl::StatusOr<TableStatistics> DescribeTable(const Checkpoint& checkpoint, int table) {
  TableStatistics found;
  std::vector<Summary> summaries(checkpoint.manifest().planes_size());
  std::vector<float> values(checkpoint.layout().table(table).shape(0));
  RETURN_IF_ERROR(checkpoint.tables().Rows(table)->ForEach([&](const Row& row) {
    ++(row.admitted() ? found.rows : found.waiting);
    for (size_t plane = 0; plane < summaries.size() && row.admitted(); ++plane) {
      CopyPlane(row, plane, values);
      summaries[plane].Add(values);
    }
    return absl::OkStatus();
  }));
  for (const Summary& summary : summaries) found.planes.push_back(summary.Result());
  return found;
}

absl::StatusOr<std::vector<Difference>> Compare(const Checkpoint& a, const Checkpoint& b) {
  std::vector<Difference> differences;
  std::map<std::string, Array> in_b = ArraysOf(b.manifest());
  for (const auto& [name, in_a] : ArraysOf(a.manifest())) {
    Difference difference = {name, "only in A"};
    if (const auto other = in_b.extract(name)) {
      const proto::Variable& variable = a.manifest().variables(in_a.variable);
      const std::string shape_a = ShapeOf(variable);
      const std::string shape_b = ShapeOf(b.manifest().variables(other.mapped().variable));
      difference.mismatch = shape_a == shape_b ? "" : absl::StrCat("shapes ", shape_a, " and ", shape_b);
      if (shape_a == shape_b)
        RETURN_IF_ERROR((variable.has_table() ? CompareRows : CompareValues)(a, in_a, b, other.mapped(), difference));
    }
    if (!difference.mismatch.empty() || difference.count > 0) differences.push_back(difference);
  }
  for (const auto& [name, array] : in_b) differences.push_back({name, "only in B"});
  return differences;
}

}  // namespace halyard
