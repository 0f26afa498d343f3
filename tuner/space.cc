#include "tuner/space.h"

#include <cmath>
#include <set>

#include "job/proto_json.h"

namespace halyard {
namespace {

const proto::Domain::Interval& IntervalOf(const proto::Domain& domain) {
  return domain.has_uniform() ? domain.uniform() : domain.log_uniform();
}

double SizeOf(const proto::Domain& domain) {
  if (domain.has_choice()) return domain.choice().values_size();
  if (!domain.has_integer()) return IntervalOf(domain).min() == IntervalOf(domain).max() ? 1 : INFINITY;
  const int64_t steps = (int64_t{domain.integer().max()} - domain.integer().min()) / domain.integer().step();
  return steps + 1;
}

Json ValueAt(const proto::Domain& domain, double unit) {
  if (domain.has_choice()) return ToJson(domain.choice())[static_cast<size_t>(unit * SizeOf(domain))];
  if (domain.has_integer()) {
    return domain.integer().min() + static_cast<int64_t>(unit * SizeOf(domain)) * domain.integer().step();
  }
  const double min = IntervalOf(domain).min();
  const double max = IntervalOf(domain).max();
  return std::clamp(domain.has_uniform() ? std::lerp(min, max, unit) : min * std::pow(max / min, unit), min, max);
}

absl::Status Check(const proto::Domain& domain) {
  if (domain.has_choice()) {
    const Json values = ToJson(domain.choice());
    if (values.empty()) return BadInput("choice is empty");
    return std::set(values.begin(), values.end()).size() == values.size() ? absl::OkStatus()
                                                                          : BadInput("choice lists a value twice");
  }
  const double min = domain.has_integer() ? domain.integer().min() : IntervalOf(domain).min();
  const double max = domain.has_integer() ? domain.integer().max() : IntervalOf(domain).max();
  if (min > max) return BadInput("min is above max");
  return domain.has_log_uniform() && min <= 0 ? BadInput("log_uniform needs a min above 0") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Space> Space::Create(const proto::Tune& tune) {
  Space space;
  for (const auto& entry : tune.space()) space.domains_[entry.first] = entry.second;
  for (const auto& [path, domain] : space.domains_) RETURN_IF_ERROR(In("tune.space." + path, Check(domain)));
  return space;
}

std::vector<std::string> Space::paths() const {
  std::vector<std::string> paths;
  paths.reserve(domains_.size());
  for (const auto& [path, domain] : domains_) paths.push_back(path);
  return paths;
}

Json Space::At(const std::vector<double>& point) const {
  Json values = Json::object();
  auto unit = point.begin();
  for (const auto& [path, domain] : domains_) values[path] = ValueAt(domain, *unit++);
  return values;
}

std::vector<Json> Space::Extremes() const {
  std::vector<double> point(domains_.size());
  std::vector<Json> settings = {At(point)};
  auto axis = point.begin();
  for (const auto& [path, domain] : domains_) {
    // A range's max is never drawn, and the value just below it is no whole number.
    const int steps = domain.has_choice() ? domain.choice().values_size() : 1;
    for (int step = 1; step <= steps; ++step) {
      *axis = (step - 1e-10) / steps;
      settings.push_back(At(point));
    }
    *axis++ = 0;
  }
  return settings;
}

double Space::size() const {
  double size = 1;
  for (const auto& [path, domain] : domains_) size *= SizeOf(domain);
  return size;
}

}  // namespace halyard
