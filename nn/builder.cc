#include "nn/builder.h"

#include <cmath>

namespace halyard {
namespace {

void SetInitializer(proto::Variable& variable, proto::Initializer::Type type, double fan_in, double fan_out) {
  using proto::Initializer;
  // The deviation of a unit normal that is cut off at two.
  constexpr double kTruncatedDeviation = 0.87962566103423978;
  const bool he = type == Initializer::he_uniform || type == Initializer::he_normal;
  const double variance = 2 / (he ? fan_in : fan_in + fan_out);
  if (type == Initializer::zeros || type == Initializer::ones) {
    variable.set_constant(type == Initializer::ones);
  } else if (type == Initializer::glorot_uniform || type == Initializer::he_uniform) {
    variable.set_uniform_limit(std::sqrt(3 * variance));
  } else {
    variable.set_truncated_normal_deviation(std::sqrt(variance) / kTruncatedDeviation);
  }
}

}  // namespace

TensorId Builder::Add(Tensor tensor) {
  graph_.tensors.push_back(tensor);
  return graph_.tensors.size() - 1;
}

TensorId Builder::AddVariable(const std::string& name, const Shape& shape, proto::Initializer::Type initializer,
                              double fan_in, double fan_out) {
  proto::Variable variable;
  variable.set_name(name);
  variable.mutable_shape()->Add(shape.begin(), shape.end());
  SetInitializer(variable, initializer, fan_in, fan_out);
  const Range range = layout_.Add(variable);
  return Add({Storage::kVariable, range.size(), range.begin});
}

TensorId Builder::AddActivation(const Shape& shape) {
  return Add({Storage::kActivation, ElementCount(shape) * rows()});
}

Value Builder::Emit(const OpKind& kind, std::vector<TensorId> in, const Shape& shape, const Finish& finish) {
  const TensorId out = AddActivation(shape);
  Emit({kind, std::move(in), {out}, finish});
  return {out, shape};
}

TensorId Builder::GradientOf(TensorId variable) {
  if (variable == kNoTensor) return kNoTensor;
  return Add({Storage::kGradient, graph_.tensors[variable].size, graph_.tensors[variable].offset});
}

void Builder::Differentiate(const Value& in, const Value& out, std::function<Value(TensorId)> derive) {
  tape_.push_back({in.id, out.id, std::move(derive)});
}

void Builder::Backpropagate(TensorId start, TensorId gradient) {
  std::map<TensorId, TensorId> gradients = {{start, gradient}};
  for (; !tape_.empty(); tape_.pop_back()) {
    const Derivative& step = tape_.back();
    if (const auto dy = gradients.find(step.out); dy != gradients.end()) {
      gradients[step.in] = step.derive(dy->second).id;
    }
  }
}

}  // namespace halyard
