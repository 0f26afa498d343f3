#include "optim/optimizer.h"

#include "optim/learning_rate.h"

namespace halyard {
namespace {

RuleKind KindOf(const proto::Optimizer& optimizer) {
  switch (optimizer.type()) {
    case proto::Optimizer::sgd:
      if (optimizer.momentum() == 0) return RuleKind::kSgd;
      return optimizer.nesterov() ? RuleKind::kNesterov : RuleKind::kMomentum;
    case proto::Optimizer::adam:
    case proto::Optimizer::adamw:
      return optimizer.amsgrad() ? RuleKind::kAmsgrad : RuleKind::kAdam;
    case proto::Optimizer::adadelta:
      return RuleKind::kAdadelta;
    case proto::Optimizer::adagrad:
      return RuleKind::kAdagrad;
    case proto::Optimizer::rmsprop:
      if (optimizer.centered()) return RuleKind::kCenteredRmsprop;
      return optimizer.momentum() == 0 ? RuleKind::kRmsprop : RuleKind::kRmspropWithMomentum;
    case proto::Optimizer::ftrl:
      return optimizer.learning_rate_power() == -0.5 ? RuleKind::kFtrl : RuleKind::kFtrlOfAnyPower;
  }
  return RuleKind::kSgd;
}

std::vector<std::string> StateNames(proto::Optimizer::Type type) {
  switch (type) {
    case proto::Optimizer::sgd:
      return {"momentum"};
    case proto::Optimizer::adam:
    case proto::Optimizer::adamw:
      return {"momentum", "velocity", "velocity_hat"};
    case proto::Optimizer::adadelta:
      return {"accumulated_grad", "accumulated_delta_var"};
    case proto::Optimizer::adagrad:
      return {"accumulator"};
    case proto::Optimizer::rmsprop:
      return {"velocity", "momentum", "average_gradient"};
    case proto::Optimizer::ftrl:
      return {"accumulator", "linear"};
  }
  return {};
}

}  // namespace

UpdateRule RuleForStep(const proto::Optimizer& o, int64_t step) {
  const double rate = LearningRateAt(o, step);
  UpdateRule rule = {.kind = KindOf(o), .rate = static_cast<float>(rate)};
  rule.decay = rate * o.weight_decay();
  if (o.has_clipvalue()) rule.bound = o.clipvalue();
  const auto set = [&](double first, double second, double third, double fourth) {
    rule.first = first, rule.second = second, rule.third = third, rule.fourth = fourth;
  };
  switch (o.type()) {
    case proto::Optimizer::sgd:
      rule.first = o.momentum();
      break;
    case proto::Optimizer::adam:
    case proto::Optimizer::adamw:
      rule.rate = rate * std::sqrt(1 - std::pow(o.beta_2(), step + 1)) / (1 - std::pow(o.beta_1(), step + 1));
      set(1 - o.beta_1(), 1 - o.beta_2(), o.epsilon(), 0);
      break;
    case proto::Optimizer::adadelta:
    case proto::Optimizer::adagrad:
    case proto::Optimizer::rmsprop:
      set(o.rho(), 1 - o.rho(), o.epsilon(), o.momentum());
      break;
    case proto::Optimizer::ftrl:
      set(o.l1_regularization_strength(), o.beta() + 2 * o.l2_regularization_strength() * rate,
          2 * o.l2_shrinkage_regularization_strength(), -o.learning_rate_power());
      break;
  }
  return rule;
}

std::vector<std::string> PlaneNames(const proto::Optimizer& optimizer) {
  std::vector<std::string> names = StateNames(optimizer.type());
  names.resize(StatePlanesOf(KindOf(optimizer)));
  names.insert(names.begin(), "value");
  return names;
}

float InitialState(const proto::Optimizer& optimizer) {
  const bool accumulates = optimizer.type() == proto::Optimizer::adagrad || optimizer.type() == proto::Optimizer::ftrl;
  return accumulates ? optimizer.initial_accumulator_value() : 0;
}

}  // namespace halyard
