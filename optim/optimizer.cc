#include "optim/optimizer.h"

namespace halyard {
namespace {

RuleKind KindOf(const proto::Optimizer& optimizer) {
  if (optimizer.type() == proto::Optimizer::adam) return RuleKind::kAdam;
  if (optimizer.type() == proto::Optimizer::adadelta) return RuleKind::kAdadelta;
  if (optimizer.momentum() == 0) return RuleKind::kSgd;
  return optimizer.nesterov() ? RuleKind::kNesterov : RuleKind::kMomentum;
}

}  // namespace

UpdateRule RuleForStep(const proto::Optimizer& optimizer, int64_t step) {
  const RuleKind kind = KindOf(optimizer);
  double rate = optimizer.learning_rate();
  double first = optimizer.momentum();
  double second = 0;
  if (kind == RuleKind::kAdam) {
    rate *= std::sqrt(1 - std::pow(optimizer.beta_2(), step + 1)) / (1 - std::pow(optimizer.beta_1(), step + 1));
    first = 1 - optimizer.beta_1();
    second = 1 - optimizer.beta_2();
  } else if (kind == RuleKind::kAdadelta) {
    first = optimizer.rho();
    second = 1 - optimizer.rho();
  }
  return {kind, static_cast<float>(rate), static_cast<float>(first), static_cast<float>(second),
          static_cast<float>(optimizer.epsilon())};
}

std::vector<std::string> PlaneNames(const proto::Optimizer& optimizer) {
  switch (KindOf(optimizer)) {
    case RuleKind::kSgd:
      return {"value"};
    case RuleKind::kMomentum:
    case RuleKind::kNesterov:
      return {"value", "momentum"};
    case RuleKind::kAdam:
      return {"value", "momentum", "velocity"};
    case RuleKind::kAdadelta:
      return {"value", "accumulated_grad", "accumulated_delta_var"};
  }
  return {};
}

}  // namespace halyard
