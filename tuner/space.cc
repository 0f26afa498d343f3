#include "tuner/space.h"

#include <numbers>

#include "base/text.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

constexpr size_t kMostAxes = 1000;

std::vector<std::string> SortedPaths(const proto::Tune& tune) {
  std::vector<std::string> paths;
  for (const auto& entry : tune.space()) paths.push_back(entry.first);
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

absl::StatusOr<Space> Space::Create(const proto::Tune& tune) {
  if (tune.space().size() > kMostAxes) return BadInput("tune.space: it has more than ", kMostAxes, " parameters");
  Space space;
  std::set<std::string> begun;
  for (const std::string& path : SortedPaths(tune)) RETURN_IF_ERROR(In("tune.space", space.Add(tune, path, begun)));
  return space;
}

absl::Status Space::Add(const proto::Tune& tune, const std::string& path, std::set<std::string>& begun) {
  if (std::ranges::contains(axes_, path, &Axis::path)) return absl::OkStatus();
  if (!begun.insert(path).second) return BadInput(path, " depends on itself");
  return In(path, AddAxis(tune, path, tune.space().at(path), {}, begun));
}

absl::Status Space::AddAxis(const proto::Tune& tune, const std::string& path, const proto::Domain& domain,
                            Conditions conditions, std::set<std::string>& begun) {
  const Json when = halyard::ToJson(domain.when());
  for (const auto& [other, wanted] : when.items()) {
    if (other == path) return BadInput("when: it depends on itself");
    if (!tune.space().contains(other)) {
      return BadInput("when: the space has no \"", other, "\"; ", SpellingHint(other, SortedPaths(tune)));
    }
    RETURN_IF_ERROR(Add(tune, other, begun));
    std::set<std::pair<int, double>>& accepted = conditions.emplace_back();
    const auto accept = [&, &other = other](const Json& value) {
      bool found = false;
      for (size_t axis = 0; axis < axes_.size(); ++axis) {
        if (axes_[axis].path() != other || std::isinf(axes_[axis].count())) continue;
        if (const std::optional<double> parsed = axes_[axis].Parse(value))
          found = true, accepted.emplace(axis, *parsed);
      }
      return found;
    };
    // A list may itself be one of the choices.
    if (accept(wanted) || (wanted.is_array() && !wanted.empty() && std::ranges::all_of(wanted, accept))) continue;
    return BadInput("when: ", JsonText(wanted), " is not among the choices or integers of ", other);
  }
  for (const proto::Domain& each : domain.cases().of()) RETURN_IF_ERROR(AddAxis(tune, path, each, conditions, begun));
  if (domain.has_cases()) return absl::OkStatus();
  if (axes_.size() == kMostAxes) return BadInput("there are more than ", kMostAxes, " cases");
  ASSIGN_OR_RETURN(Axis axis, Axis::Create(path, domain));
  axes_.push_back(std::move(axis));
  conditions_.push_back(std::move(conditions));
  return absl::OkStatus();
}

std::set<std::string> Space::paths() const {
  std::set<std::string> paths;
  for (const Axis& axis : axes_) paths.insert(axis.path());
  return paths;
}

bool Space::IsActive(int axis, const Setting& earlier) const {
  for (int other = 0; other < axis; ++other) {
    if (earlier[other] != kInactive && axes_[other].path() == axes_[axis].path()) return false;
  }
  return std::ranges::all_of(conditions_[axis], [&](const auto& accepted) {
    return std::ranges::any_of(accepted, [&](const auto& each) { return earlier[each.first] == each.second; });
  });
}

std::optional<Setting> Space::Build(const std::function<std::optional<double>(int)>& value) const {
  Setting setting(axes_.size(), kInactive);
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (!IsActive(axis, setting)) continue;
    const std::optional<double> given = value(axis);
    if (!given) return std::nullopt;
    setting[axis] = *given + 0.0;  // There is one zero.
  }
  return setting;
}

Json Space::ToJson(const Setting& setting) const {
  std::map<std::string, Json> sorted;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    if (setting[axis] != kInactive) sorted[axes_[axis].path()] = axes_[axis].ToJson(setting[axis]);
  }
  return sorted;
}

std::optional<Setting> Space::Parse(const Json& parameters) const {
  return Build([&](int axis) {
    const std::string& path = axes_[axis].path();
    return parameters.contains(path) ? axes_[axis].Parse(parameters[path]) : std::nullopt;
  });
}

std::optional<Setting> Space::NextOnGrid(int points, std::vector<int64_t>& cursor) const {
  const auto at_cursor = [&] { return Build([&](int axis) { return axes_[axis].GridValue(cursor[axis], points); }); };
  if (cursor.empty()) {
    cursor.resize(axes_.size());
    return at_cursor();
  }
  const Setting last = *at_cursor();
  for (int axis = axes_.size() - 1; axis >= 0; --axis) {
    if (last[axis] == kInactive || cursor[axis] + 1 == axes_[axis].GridSize(points)) continue;
    ++cursor[axis];
    std::fill(cursor.begin() + axis + 1, cursor.end(), 0);
    return at_cursor();
  }
  return std::nullopt;
}

void Space::Satisfy(int axis, std::map<int, double>& forced) const {
  for (const auto& accepted : conditions_[axis]) {
    if (forced.insert(*accepted.begin()).second) Satisfy(accepted.begin()->first, forced);
  }
}

std::vector<Setting> Space::Extremes() const {
  constexpr int kEnds = 2;
  std::set<Setting> settings;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    std::map<int, double> forced;
    Satisfy(axis, forced);
    const Axis& varied = axes_[axis];
    // A continuous range's ends may be whole numbers, where its other values are not.
    std::vector<double> values = {varied.GridValue(0, kEnds), varied.GridValue(varied.GridSize(kEnds) - 1, kEnds),
                                  varied.ValueAt(1 / std::numbers::pi)};
    for (int choice = 1; varied.is_choice() && choice < varied.count(); ++choice) values.push_back(choice);
    for (const double value : values) {
      forced[axis] = value;
      settings.insert(
          *Build([&](int each) { return forced.contains(each) ? forced[each] : axes_[each].GridValue(0, kEnds); }));
    }
  }
  return {settings.begin(), settings.end()};
}

}  // namespace halyard
