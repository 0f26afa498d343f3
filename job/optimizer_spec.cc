#include "job/optimizer_spec.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "job/proto_json.h"

namespace halyard {
namespace {

std::vector<std::string> OwnArguments(proto::Optimizer::Type type) {
  switch (type) {
    case proto::Optimizer::sgd:
      return {"momentum", "nesterov"};
    case proto::Optimizer::adam:
    case proto::Optimizer::adamw:
      return {"beta_1", "beta_2", "epsilon", "amsgrad"};
    case proto::Optimizer::adadelta:
      return {"rho", "epsilon"};
    case proto::Optimizer::rmsprop:
      return {"rho", "momentum", "epsilon", "centered"};
    case proto::Optimizer::adagrad:
      return {"initial_accumulator_value", "epsilon"};
    case proto::Optimizer::ftrl:
      return {"learning_rate_power",
              "initial_accumulator_value",
              "l1_regularization_strength",
              "l2_regularization_strength",
              "l2_shrinkage_regularization_strength",
              "beta"};
  }
  return {};
}

std::vector<std::string> ArgumentsOf(proto::Optimizer::Type type) {
  std::vector<std::string> arguments = OwnArguments(type);
  arguments.insert(arguments.begin(), {"type", "learning_rate"});
  arguments.insert(arguments.end(), {"weight_decay", "exclude_from_weight_decay", "clipvalue", "clipnorm",
                                     "global_clipnorm", "schedule"});
  return arguments;
}

absl::Status CheckBoundaries(const proto::Schedule::Piecewise& pieces) {
  if (pieces.boundaries().empty() == pieces.boundary_epochs().empty()) {
    return BadInput("give boundaries or boundary_epochs, and not both");
  }
  std::vector<double> boundaries(pieces.boundaries().begin(), pieces.boundaries().end());
  boundaries.append_range(pieces.boundary_epochs());
  if (std::ranges::adjacent_find(boundaries, std::greater_equal()) != boundaries.end()) {
    return BadInput("each boundary must come after the one before");
  }
  return boundaries.size() == pieces.factors_size() ? absl::OkStatus() : BadInput("give one factor for each boundary");
}

absl::Status CheckLength(const auto& decay, bool has_default) {
  const int given = decay.has_decay_steps() + decay.has_decay_epochs();
  if (given == 2) return BadInput("has both decay_steps and decay_epochs; give one");
  return given == 1 || has_default ? absl::OkStatus() : BadInput("needs decay_steps or decay_epochs");
}

}  // namespace

absl::Status CompleteOptimizer(proto::Optimizer& optimizer) {
  const proto::Optimizer::Type type = optimizer.type();
  const std::vector<std::string> arguments = ArgumentsOf(type);
  const Json given = ToJson(optimizer);
  for (const auto& [name, value] : given.items()) {
    if (std::ranges::contains(arguments, name)) continue;
    return BadInput("optimizer.", name, ": ", proto::Optimizer::Type_Name(type), " does not take it; its fields are ",
                    absl::StrJoin(arguments, ", "));
  }
  if (optimizer.has_clipvalue() + optimizer.has_clipnorm() + optimizer.has_global_clipnorm() > 1) {
    return BadInput("optimizer: give only one of clipvalue, clipnorm and global_clipnorm");
  }
  if (!optimizer.has_learning_rate()) optimizer.set_learning_rate(type == proto::Optimizer::sgd ? 0.01 : 0.001);
  if (!optimizer.has_rho()) optimizer.set_rho(type == proto::Optimizer::adadelta ? 0.95 : 0.9);
  if (!optimizer.has_weight_decay() && type == proto::Optimizer::adamw) optimizer.set_weight_decay(0.004);
  FillSchemaDefaults(optimizer);
  for (int i = 0; i < proto::Optimizer::descriptor()->field_count(); ++i) {
    const auto* field = proto::Optimizer::descriptor()->field(i);
    if (!std::ranges::contains(arguments, field->name())) optimizer.GetReflection()->ClearField(&optimizer, field);
  }
  return absl::OkStatus();
}

absl::Status CheckSchedule(const proto::Schedule& schedule, const proto::Training& training) {
  if (schedule.has_warmup_steps() && schedule.has_warmup_epochs()) {
    return BadInput("has both warmup_steps and warmup_epochs; give one");
  }
  if (schedule.has_piecewise() + schedule.has_exponential() + schedule.has_cosine() > 1) {
    return BadInput("give only one of piecewise, exponential and cosine");
  }
  if (schedule.has_piecewise()) return In("piecewise", CheckBoundaries(schedule.piecewise()));
  if (schedule.has_exponential()) return In("exponential", CheckLength(schedule.exponential(), /*has_default=*/false));
  if (!schedule.has_cosine()) return absl::OkStatus();
  return In("cosine", CheckLength(schedule.cosine(), training.has_epochs() || training.has_max_steps()));
}

}  // namespace halyard
