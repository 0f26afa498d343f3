#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/json.h"
#include "proto/job.pb.h"

namespace halyard {

// The values that a study may try, by path. A search works in the unit cube, with one axis for each path.
class Space {
 public:
  static absl::StatusOr<Space> Create(const proto::Tune& tune);

  std::vector<std::string> paths() const;

  // Values by path. Each coordinate is in [0, 1), and equal steps are equally likely.
  Json At(const std::vector<double>& point) const;

  // Settings that between them hold every choice and both ends of every range, for checking against a job.
  std::vector<Json> Extremes() const;

  // How many different settings there are; infinite with a continuous range.
  double size() const;

 private:
  std::map<std::string, proto::Domain> domains_;
};

}  // namespace halyard
