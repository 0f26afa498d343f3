#pragma once

#include <cmath>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "tuner/axis.h"

namespace halyard {

// A value for each of a space's axes.
using Setting = std::vector<double>;

// The value of an axis whose conditions do not hold.
inline constexpr double kInactive = -INFINITY;

// The settings that a study may try. A path has one axis, or one for each of its cases. An axis comes after those that
// its conditions name.
class Space {
 public:
  static absl::StatusOr<Space> Create(const proto::Tune& tune);

  const std::vector<Axis>& axes() const { return axes_; }
  std::set<std::string> paths() const;

  // Asks `value` for each active axis in turn. Nothing if it gives nothing.
  std::optional<Setting> Build(const std::function<std::optional<double>(int axis)>& value) const;

  // Values by path, with a path before those that lead into it.
  Json ToJson(const Setting& setting) const;
  // Nothing unless each active axis finds one of its values there. Other entries are ignored.
  std::optional<Setting> Parse(const Json& parameters) const;

  // The grid's settings, in order. Pass the same `cursor` again for the next; it starts empty.
  std::optional<Setting> NextOnGrid(int points, std::vector<int64_t>& cursor) const;

  // Settings that between them hold every choice and both ends of every range, for checking against a job.
  std::vector<Setting> Extremes() const;

 private:
  // For each path that it names: the axes and values, of which any one will do.
  using Conditions = std::vector<std::set<std::pair<int, double>>>;

  absl::Status Add(const proto::Tune& tune, const std::string& path, std::set<std::string>& begun);
  absl::Status AddAxis(const proto::Tune& tune, const std::string& path, const proto::Domain& domain,
                       Conditions conditions, std::set<std::string>& begun);
  bool IsActive(int axis, const Setting& earlier) const;
  void Satisfy(int axis, std::map<int, double>& forced) const;

  std::vector<Axis> axes_;
  std::vector<Conditions> conditions_;
};

}  // namespace halyard
