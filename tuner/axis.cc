#include "tuner/axis.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/str_format.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

// An object's keys may come in any order.
nlohmann::json Unordered(const Json& json) { return json; }

}  // namespace

absl::StatusOr<Axis> Axis::Create(std::string path, const proto::Domain& domain) {
  Axis axis;
  axis.path_ = std::move(path);
  if (domain.has_choice()) {
    const Json& values = axis.choices_ = halyard::ToJson(domain.choice());
    if (values.empty()) return BadInput("choice is empty");
    if (std::set(values.begin(), values.end()).size() < values.size()) return BadInput("choice lists a value twice");
    axis.ordered_ = std::ranges::all_of(values, &Json::is_number) &&
                    (std::is_sorted(values.begin(), values.end()) || std::is_sorted(values.rbegin(), values.rend()));
    axis.max_ = values.size() - 1;
    axis.step_ = 1;
  } else if (domain.has_integer()) {
    const proto::Domain::Integers& integers = domain.integer();
    if (integers.min() > integers.max()) return BadInput("min is above max");
    if (integers.log() && integers.step() != 1) return BadInput("log takes no step");
    axis.min_ = integers.min();
    axis.step_ = integers.step();
    axis.max_ = axis.min_ + std::floor((integers.max() - axis.min_) / axis.step_) * axis.step_;
    axis.log_ = integers.log();
  } else {
    const proto::Domain::Interval& interval = domain.has_uniform() ? domain.uniform() : domain.log_uniform();
    if (interval.min() > interval.max()) return BadInput("min is above max");
    if (!std::isfinite(interval.max() - interval.min())) return BadInput("the range is too wide");
    axis.min_ = interval.min();
    axis.max_ = interval.max();
    axis.log_ = domain.has_log_uniform();
  }
  if (axis.log_ && axis.min_ <= 0) return BadInput("a logarithmic range needs a min above 0");
  return axis;
}

double Axis::count() const { return min_ == max_ ? 1 : step_ > 0 ? (max_ - min_) / step_ + 1 : INFINITY; }

double Axis::Warp(double value) const { return log_ ? std::log(value) : value; }

double Axis::Low() const { return Warp(min_ - step_ / 2); }

double Axis::High() const { return Warp(max_ + step_ / 2); }

double Axis::ValueAt(double unit) const {
  const double warped = std::lerp(Low(), High(), unit);
  const double value = log_ ? std::exp(warped) : warped;
  return std::clamp(step_ > 0 ? min_ + std::floor((value - min_) / step_ + 0.5) * step_ : value, min_, max_);
}

double Axis::UnitOf(double value) const { return High() == Low() ? 0.5 : (Warp(value) - Low()) / (High() - Low()); }

int64_t Axis::GridSize(int points) const { return std::isinf(count()) ? points : count(); }

double Axis::GridValue(int64_t index, int points) const {
  if (index + 1 == GridSize(points)) return max_;
  if (step_ > 0 || index == 0) return min_ + index * step_;
  // So that a decade's grid has 0.001, and not 0.0010000000000000002.
  return std::clamp(
      std::strtod(absl::StrFormat("%.12g", ValueAt(static_cast<double>(index) / (points - 1))).c_str(), nullptr), min_,
      max_);
}

Json Axis::ToJson(double value) const {
  if (is_choice()) return choices_[static_cast<size_t>(value)];
  return step_ > 0 ? Json(static_cast<int64_t>(value)) : Json(value);
}

std::optional<double> Axis::Parse(const Json& json) const {
  if (is_choice()) {
    for (size_t index = 0; index < choices_.size(); ++index) {
      if (Unordered(choices_[index]) == Unordered(json)) return index;
    }
    return std::nullopt;
  }
  if (!json.is_number()) return std::nullopt;
  const double value = json;
  const bool on_step = step_ == 0 || std::fmod(value - min_, step_) == 0;
  return value >= min_ && value <= max_ && on_step ? std::optional(value) : std::nullopt;
}

}  // namespace halyard
