#include "storage/inspect.h"

#include <bit>
#include <cmath>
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

absl::Status CompareValues(const Checkpoint& a, Array in_a, const Checkpoint& b, Array in_b, Difference& difference) {
  const int64_t shift = b.layout().range(in_b.variable).begin - a.layout().range(in_a.variable).begin;
  std::vector<float> others;
  return a.Read(in_a.variable, in_a.plane, [&](Range range, std::span<const float> values) {
    others.resize(values.size());
    RETURN_IF_ERROR(b.ReadPiece(in_b.variable, in_b.plane, {range.begin + shift, range.end + shift}, others.data()));
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::bit_cast<uint32_t>(values[i]) == std::bit_cast<uint32_t>(others[i])) continue;
      ++difference.count;
      const double gap = std::abs(double{values[i]} - others[i]);
      difference.largest = std::max<double>(difference.largest, std::isnan(gap) ? INFINITY : gap);
    }
    return absl::OkStatus();
  });
}

}  // namespace

std::string ArrayName(const proto::Manifest& manifest, int variable, int plane) {
  return manifest.variables(variable).name() + (plane == 0 ? "" : ":" + manifest.planes(plane));
}

absl::StatusOr<Statistics> Describe(const Checkpoint& checkpoint, int variable, int plane) {
  Statistics found = {.min = INFINITY, .max = -INFINITY};
  double count = 0;
  // Sums are taken about the first value, which keeps the variance exact for values far from zero.
  double origin = 0;
  double sum = 0;
  double squares = 0;
  RETURN_IF_ERROR(checkpoint.Read(variable, plane, [&](Range, std::span<const float> values) {
    for (const double value : values) {
      if (!std::isfinite(value)) {
        ++found.non_finite;
        continue;
      }
      if (count++ == 0) origin = value;
      found.min = std::min(found.min, value);
      found.max = std::max(found.max, value);
      sum += value - origin;
      squares += (value - origin) * (value - origin);
    }
    return absl::OkStatus();
  }));
  found.mean = origin + sum / count;
  found.deviation = std::sqrt(std::max(squares / count - sum / count * sum / count, 0.0));
  return found;
}

absl::StatusOr<std::vector<Difference>> Compare(const Checkpoint& a, const Checkpoint& b) {
  std::vector<Difference> differences;
  std::map<std::string, Array> in_b = ArraysOf(b.manifest());
  for (const auto& [name, in_a] : ArraysOf(a.manifest())) {
    Difference difference = {name, "only in A"};
    if (const auto other = in_b.extract(name)) {
      const std::string shape_a = ShapeText(a.manifest().variables(in_a.variable).shape());
      const std::string shape_b = ShapeText(b.manifest().variables(other.mapped().variable).shape());
      difference.mismatch = shape_a == shape_b ? "" : absl::StrCat("shapes ", shape_a, " and ", shape_b);
      if (shape_a == shape_b) RETURN_IF_ERROR(CompareValues(a, in_a, b, other.mapped(), difference));
    }
    if (!difference.mismatch.empty() || difference.count > 0) differences.push_back(difference);
  }
  for (const auto& [name, array] : in_b) differences.push_back({name, "only in B"});
  return differences;
}

}  // namespace halyard
