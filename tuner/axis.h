#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "proto/tune.pb.h"

namespace halyard {

// The values of one parameter. A value is the number itself or, for a choice, its index. Searches work on units in
// [0, 1), of which equal lengths are equally likely.
class Axis {
 public:
  static absl::StatusOr<Axis> Create(std::string path, const proto::Domain& domain);

  const std::string& path() const { return path_; }
  bool is_choice() const { return !choices_.empty(); }
  // Whether neighbouring values are alike: all but choices other than sorted numbers.
  bool is_ordered() const { return ordered_; }
  // Infinite for a continuous range.
  double count() const;

  double ValueAt(double unit) const;
  // The middle of the units that give this value.
  double UnitOf(double value) const;

  // All of its values, or `points` of a continuous range with both ends, in order.
  int64_t GridSize(int points) const;
  double GridValue(int64_t index, int points) const;

  Json ToJson(double value) const;
  // Nothing if it is not one of its values.
  std::optional<double> Parse(const Json& json) const;

 private:
  // On the scale that units are even in.
  double Warp(double value) const;
  double Low() const;
  double High() const;

  std::string path_;
  double min_ = 0;
  double max_ = 0;
  // 0 for a continuous range.
  double step_ = 0;
  bool log_ = false;
  bool ordered_ = true;
  Json choices_ = Json::array();
};

}  // namespace halyard
