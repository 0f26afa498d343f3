#pragma once

#include <functional>
#include <map>
#include <string>

#include "nn/graph.h"
#include "proto/model.pb.h"
#include "tensor/layout.h"
#include "tensor/shape.h"

namespace halyard {

// An activation, with the shape of one example. Values of different shapes may share a tensor.
struct Value {
  TensorId id = kNoTensor;
  Shape shape;
};

// What a layer writes its ops, variables and derivative to. A layer states every derivative; those that lead to no
// variable are dropped later.
class Builder {
 public:
  Builder(int rows, bool training) : training_(training) { graph_.rows = rows; }

  int rows() const { return graph_.rows; }
  bool training() const { return training_; }

  // `fan_in` and `fan_out` set the spread of a random initializer.
  TensorId AddVariable(const std::string& name, const Shape& shape, proto::Initializer::Type initializer, double fan_in,
                       double fan_out);
  TensorId AddVariable(const std::string& name, const Shape& shape, proto::Variable how);
  TensorId AddActivation(const Shape& shape);
  TensorId AddNotes(int64_t floats) { return Add({Storage::kNotes, floats}); }

  // Adds an op with one result.
  Value Emit(const OpKind& kind, std::vector<TensorId> in, const Shape& shape, const Finish& finish = {});
  void Emit(Op op) { graph_.ops.push_back(std::move(op)); }

  // The tensor that receives a variable's gradient. Passes kNoTensor through.
  TensorId GradientOf(TensorId variable);

  // `derive` turns the gradient at `out` into that at `in`, and writes those of the variables in between.
  void Differentiate(const Value& in, const Value& out, std::function<Value(TensorId dy)> derive);

  // Runs the derivatives in reverse, from a gradient at `start`.
  void Backpropagate(TensorId start, TensorId gradient);

  // Call it once, last: gives the variables and their gradients their places in the flat buffer.
  Layout PlaceVariables();

  const Graph& graph() const { return graph_; }

 private:
  struct Derivative {
    TensorId in;
    TensorId out;
    std::function<Value(TensorId)> derive;
  };

  TensorId Add(Tensor tensor);

  bool training_;
  Graph graph_;
  std::vector<std::pair<TensorId, proto::Variable>> variables_;
  std::vector<Derivative> tape_;
};

}  // namespace halyard
