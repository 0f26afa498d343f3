#include "nn/builder.h"

namespace halyard {

TensorId Builder::Add(Tensor tensor) {
  graph_.tensors.push_back(tensor);
  return graph_.tensors.size() - 1;
}

TensorId Builder::AddVariable(const std::string& name, const Shape& shape, proto::Variable how,
                              const proto::Regularizer& regularizer) {
  how.set_name(name);
  how.mutable_shape()->Add(shape.begin(), shape.end());
  Tensor tensor = {Storage::kVariable, ElementCount(shape)};
  if (frozen_) {
    how.set_frozen(true);
  } else {
    tensor.regularizer = {static_cast<float>(regularizer.l1()), static_cast<float>(regularizer.l2())};
  }
  parameter_count_ += tensor.size;
  const TensorId id = Add(tensor);
  variables_[id] = std::move(how);
  return owners_[id] = id;
}

std::pair<TensorId, TensorId> Builder::AddTable(const std::string& name, proto::Variable how, TableLookup lookup) {
  const TensorId vectors = AddVariable(name, {lookup.ids.width}, std::move(how));
  parameter_count_ -= lookup.ids.width;
  lookup.trained = !frozen_;
  unplaced_lookups_[vectors] = lookup;
  const int64_t count = int64_t{rows()} * lookup.vectors();
  graph_.tensors[vectors].size = count * lookup.ids.width;
  if (!lookup.has_mask) return {vectors, kNoTensor};
  return {vectors, owners_.emplace(Add({Storage::kVariable, count, count * lookup.ids.width}), vectors).first->first};
}

TensorId Builder::PartOf(TensorId variable, int part, int parts) {
  if (variable == kNoTensor) return kNoTensor;
  Tensor tensor = graph_.tensors[variable];
  tensor.size /= parts;
  tensor.offset = part * tensor.size;
  return owners_.emplace(Add(tensor), variable).first->first;
}

TensorId Builder::EmitPenalty() {
  TensorId parts = kNoTensor;
  for (const auto& [id, variable] : variables_) {
    const Tensor tensor = graph_.tensors[id];
    if (!tensor.regularizer.Acts()) continue;
    const TensorId before = std::exchange(parts, AddNotes(kPenaltyParts));
    Emit({op::Penalty::Of(tensor.size, tensor.regularizer), {id, before}, {parts}});
  }
  return parts;
}

Layout Builder::PlaceVariables() {
  Layout layout;
  std::map<TensorId, int64_t> starts;
  std::vector<TensorId> tables;
  for (const bool trained : {true, false}) {
    for (const auto& [id, variable] : variables_) {
      if (trained == (variable.statistic() || variable.frozen())) continue;
      starts[id] = layout.Add(variable).begin;
      if (variable.has_table()) tables.push_back(id);
    }
  }
  int64_t next = graph_.vectors_begin = RoundUp(layout.size(), kBlockFloats);
  for (const TensorId id : tables) {
    TableLookup& lookup = lookups_.emplace_back(unplaced_lookups_[id]);
    starts[id] = lookup.offset = std::exchange(next, next + lookup.RoomFor(rows()));
  }
  for (const auto& [id, owner] : owners_) graph_.tensors[id].offset += starts[owner];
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

Value Builder::EmitLike(const Value& like, const OpKind& kind, std::vector<TensorId> in, const Finish& finish) {
  return {Emit(kind, std::move(in), like.shape, finish).id, like.shape, like.mask};
}

TensorId Builder::GradientOf(TensorId variable) {
  if (variable == kNoTensor || variables_[owners_[variable]].frozen()) return kNoTensor;
  Tensor gradient = graph_.tensors[variable];
  gradient.storage = Storage::kGradient;
  return owners_.emplace(Add(gradient), owners_[variable]).first->first;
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
    if (dx.id == kNoTensor) continue;
    // A value with several readers gets the sum of their gradients.
    if (const auto [sum, first] = gradients.emplace(step.in, dx.id); !first) {
      sum->second = Emit(op::Elementwise{}, {dx.id}, dx.shape, {.addend = sum->second}).id;
    }
  }
}

}  // namespace halyard
