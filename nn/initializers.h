#pragma once

#include "proto/model.pb.h"
#include "proto/variable.pb.h"

namespace halyard {

// The inputs that feed one output of a kernel, and the outputs that one input feeds.
struct Fans {
  double in = 1;
  double out = 1;

  // For whole numbers, which braces would refuse.
  static Fans Of(double in, double out) { return {in, out}; }
};

// A variable, as yet without name or shape, that starts as Keras's initializer says.
proto::Variable Initially(const proto::Initializer& initializer, Fans fans);

inline proto::Variable Constant(double value) {
  proto::Variable variable;
  variable.set_constant(value);
  return variable;
}

}  // namespace halyard
