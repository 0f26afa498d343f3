#include "nn/builder.h"

#include <algorithm>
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
  proto::Variable how;
  SetInitializer(how, initializer, fan_in, fan_out);
  return AddVariable(name, shape, std::move(how));
}

TensorId Builder::AddVariable(const std::string& name, const Shape& shape, proto::Variable how) {
  how.set_name(name);
  how.mutable_shape()->Add(shape.begin(), shape.end());
  return variables_.emplace_back(Add({Storage::kVariable, ElementCount(shape)}), std::move(how)).first;
}

Layout Builder::PlaceVariables() {
  std::ranges::stable_partition(variables_, [](const auto& entry) { return !entry.second.statistic(); });
  Layout layout;
  for (const auto& [id, variable] : variables_) graph_.tensors[id].offset = layout.Add(variable).begin;
  for (Tensor& tensor : graph_.tensors) {
    if (tensor.storage == Storage::kGradient) tensor.offset = graph_.tensors[tensor.offset].offset;
  }
  return layout;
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
  // Until PlaceVariables, the offset names the variable.
  return Add({Storage::kGradient, graph_.tensors[variable].size, variable});
}

void Builder::Differentiate(const Value& in, const Value& out, std::function<Value(TensorId)> derive) {
  tape_.push_back({in.id, out.id, std::move(derive)});
}

void Builder::Backpropagate(TensorId start, TensorId gradient) {
  std::map<TensorId, TensorId> gradients = {{start, gradient}};
  for (; !tape_.empty(); tape_.pop_back()) {
    const Derivative& step = tape_.back();
    const auto dy = gradients.find(step.out);
    if (dy == gradients.end()) continue;
    const Value dx = step.derive(dy->second);
    // A value with several readers gets the sum of their gradients.
    if (const auto [sum, first] = gradients.emplace(step.in, dx.id); !first) {
      sum->second = Emit(op::Elementwise{}, {dx.id}, dx.shape, {.addend = sum->second}).id;
    }
  }
}

}  // namespace halyard
