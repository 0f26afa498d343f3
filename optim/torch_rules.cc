#include "optim/torch_rules.h"

namespace halyard {

UpdateRule RuleForStep(const TorchGroup& g, int64_t step) {
  UpdateRule rule = {.rate = static_cast<float>(g.lr), .scale = g.maximize ? -1.0F : 1.0F};
  if (g.decoupled_weight_decay) {
    rule.decay = g.lr * g.weight_decay;
  } else {
    rule.penalty = g.weight_decay;
  }
  const auto set = [&](RuleKind kind, double first, double second, double third, double fourth) {
    rule.kind = kind, rule.first = first, rule.second = second, rule.third = third, rule.fourth = fourth;
  };
  switch (g.type) {
    case TorchGroup::kSgd:
      // The first gradient becomes the momentum whole.
      if (g.momentum != 0)
        set(RuleKind::kTorchMomentum, g.momentum, step == 0 ? 1 : 1 - g.dampening, g.nesterov,
            g.nesterov ? g.momentum : 1);
      break;
    case TorchGroup::kAdam: {
      // Keras's rule, with the bias correction moved from the root into epsilon.
      const double correction = std::sqrt(1 - std::pow(g.square_decay, step + 1));
      rule.rate = g.lr * correction / (1 - std::pow(g.mean_decay, step + 1));
      set(g.amsgrad ? RuleKind::kAmsgrad : RuleKind::kAdam, 1 - g.mean_decay, 1 - g.square_decay, g.eps * correction,
          0);
      break;
    }
    case TorchGroup::kAdagrad:
      rule.rate = g.lr / (1 + step * g.lr_decay);
      set(RuleKind::kTorchAdagrad, 0, 0, g.eps, 0);
      break;
    case TorchGroup::kRmsprop:
      set(g.centered        ? RuleKind::kTorchCenteredRmsprop
          : g.momentum != 0 ? RuleKind::kTorchRmspropWithMomentum
                            : RuleKind::kTorchRmsprop,
          g.square_decay, 1 - g.square_decay, g.eps, g.momentum);
      break;
    case TorchGroup::kAdadelta:
      set(RuleKind::kAdadelta, g.square_decay, 1 - g.square_decay, g.eps, 0);
      break;
  }
  return rule;
}

}  // namespace halyard
