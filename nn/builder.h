#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "nn/graph.h"
#include "nn/table_lookup.h"
#include "proto/model.pb.h"
#include "tensor/examples.h"
#include "tensor/layout.h"
#include "tensor/shape.h"

namespace halyard {

// An activation, with the shape of one example. Values of different shapes may share a tensor.
struct Value {
  TensorId id = kNoTensor;
  Shape shape;
  // Tells a sequence's steps from its padding. It has `shape` without the last axis.
  TensorId mask = kNoTensor;
  // Unless null, the tensor is this input of the data, as it was loaded.
  const Input* input = nullptr;
};

// What a layer writes its ops, variables and derivative to. A layer states every derivative; those that lead to no
// trainable variable are dropped later.
class Builder {
 public:
  Builder(int rows, Pass pass, proto::Regularizer kernel_regularizer)
      : graph_{.pass = pass, .rows = rows}, kernel_regularizer_(std::move(kernel_regularizer)) {}

  int rows() const { return graph_.rows; }
  bool training() const { return graph_.pass == Pass::kTraining; }

  // Whether the variables that are added now are frozen.
  bool frozen() const { return frozen_; }
  void set_frozen(bool frozen) { frozen_ = frozen; }

  // `how` has the initializer. As in Keras, a frozen variable's regularizer counts for nothing.
  TensorId AddVariable(const std::string& name, const Shape& shape, proto::Variable how,
                       const proto::Regularizer& regularizer = {});
  // Returns the operands that hold what was looked up for all rows: the vectors, and the mask or kNoTensor.
  std::pair<TensorId, TensorId> AddTable(const std::string& name, proto::Variable how, TableLookup lookup);
  // One of a variable's equal parts, as an operand of its own. Passes kNoTensor through.
  TensorId PartOf(TensorId variable, int part, int parts);
  TensorId AddActivation(const Shape& shape);
  TensorId AddNotes(int64_t floats) { return Add({Storage::kNotes, floats}); }

  // That of a layer's arguments, or else the model's.
  const proto::Regularizer& KernelRegularizer(const auto& arguments) const {
    return arguments.has_kernel_regularizer() ? arguments.kernel_regularizer() : kernel_regularizer_;
  }

  // Adds an op with one result.
  Value Emit(const OpKind& kind, std::vector<TensorId> in, const Shape& shape, const Finish& finish = {});
  // The result has the shape and the mask of `like`.
  Value EmitLike(const Value& like, const OpKind& kind, std::vector<TensorId> in, const Finish& finish = {});
  void Emit(Op op) { graph_.ops.push_back(std::move(op)); }

  // A value's runs of `width` values, or those along its last axis, in all rows.
  Lines LinesOf(const Value& x, int64_t width) const {
    return {graph_.tensors[x.id].size / width, static_cast<int>(width)};
  }
  Lines LinesOf(const Value& x) const { return LinesOf(x, x.shape.back()); }

  // The tensor that receives a variable's gradient, or kNoTensor if the variable is frozen or absent.
  TensorId GradientOf(TensorId variable);

  // `derive` turns the gradient at `out` into that at `in`, if it has one, and writes those of the variables in
  // between. A result with several inputs has a call for each.
  void Differentiate(const Value& in, const Value& out, std::function<Value(TensorId dy)> derive);

  // Runs the derivatives in reverse, from a gradient at `start`.
  void Backpropagate(TensorId start, TensorId gradient);

  // Sums the regularizers' penalties, for op::Loss. kNoTensor if there are none.
  TensorId EmitPenalty();

  // Call it once, last: gives the variables and their gradients their places in the flat buffer.
  Layout PlaceVariables();

  // By table, once the variables are placed.
  const std::vector<TableLookup>& lookups() const { return lookups_; }
  const Graph& graph() const { return graph_; }
  bool has_variables() const { return !variables_.empty(); }
  // Values in the variables so far, without the tables.
  int64_t parameter_count() const { return parameter_count_; }

 private:
  struct Derivative {
    TensorId in;
    TensorId out;
    std::function<Value(TensorId)> derive;
  };

  TensorId Add(Tensor tensor);

  Graph graph_;
  proto::Regularizer kernel_regularizer_;
  bool frozen_ = false;
  int64_t parameter_count_ = 0;
  std::map<TensorId, proto::Variable> variables_;
  // The variable that each variable, part or gradient lies in. Until PlaceVariables, offsets count from its start.
  std::map<TensorId, TensorId> owners_;
  std::map<TensorId, TableLookup> unplaced_lookups_;
  std::vector<TableLookup> lookups_;
  std::vector<Derivative> tape_;
};

}  // namespace halyard
